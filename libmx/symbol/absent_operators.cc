#include "mx/symbol/absent_operators.h"

#include <sstream>

#include "mx/common/error.h"
#include "mx/operator/registry.h"

namespace mx {
namespace {

struct Group {
  const char* reason;
  const char* operators;  // "NAME=ALIAS NAME ..."
};

const std::initializer_list<Group> groups = {
    {"it belongs to the NumPy interface, mx.np, which is not built yet",
     "_np_all _np_any=_np_sometrue _np_atleast_1d _np_atleast_2d _np_atleast_3d _np_copy "
     "_np_diag _np_diagflat _np_diagonal _np_dot _np_max=_np_amax _np_min=_np_amin _np_moveaxis "
     "_np_prod=_np_product _np_reshape _np_roll _np_squeeze _np_sum _np_trace _np_transpose "
     "_npi_absolute=_npi_abs _npi_add _npi_add_scalar _npi_arange _npi_arccos _npi_arccosh _npi_arcsin "
     "_npi_arcsinh _npi_arctan _npi_arctan2 _npi_arctan2_scalar _npi_arctanh _npi_argmax _npi_argmin "
     "_npi_around _npi_average _npi_bernoulli _npi_bincount _npi_bitwise_and _npi_bitwise_and_scalar "
     "_npi_bitwise_not _npi_bitwise_or _npi_bitwise_or_scalar _npi_bitwise_xor _npi_bitwise_xor_scalar "
     "_npi_blackman _npi_boolean_mask_assign_scalar _npi_boolean_mask_assign_tensor _npi_broadcast_to "
     "_npi_cbrt _npi_ceil _npi_choice _npi_cholesky _npi_column_stack _npi_concatenate _npi_copysign "
     "_npi_copysign_scalar _npi_cos _npi_cosh _npi_degrees _npi_delete _npi_diag_indices_from _npi_diff "
     "_npi_dsplit _npi_dstack _npi_ediff1d _npi_eig _npi_eigh _npi_eigvals _npi_eigvalsh _npi_einsum "
     "_npi_equal _npi_equal_scalar _npi_exp _npi_expm1 _npi_exponential _npi_eye _npi_fix _npi_flip "
     "_npi_floor _npi_full_like _npi_gamma _npi_greater _npi_greater_equal _npi_greater_equal_scalar "
     "_npi_greater_scalar _npi_gumbel _npi_hamming _npi_hanning _npi_hsplit _npi_hstack _npi_hypot "
     "_npi_identity _npi_indices _npi_insert_scalar _npi_insert_slice _npi_insert_tensor _npi_isfinite "
     "_npi_isinf _npi_isnan _npi_isneginf _npi_isposinf _npi_lcm _npi_lcm_scalar _npi_ldexp "
     "_npi_ldexp_scalar _npi_less _npi_less_equal _npi_less_equal_scalar _npi_less_scalar _npi_log "
     "_npi_log10 _npi_log1p _npi_log2 _npi_logical_not _npi_logistic _npi_logspace _npi_matmul _npi_mean "
     "_npi_mod _npi_mod_scalar _npi_multinomial _npi_multiply _npi_multiply_scalar _npi_nan_to_num "
     "_npi_negative _npi_norm _npi_normal _npi_normal_n _npi_not_equal _npi_not_equal_scalar _npi_ones "
     "_npi_pad _npi_pareto _npi_percentile _npi_pinv _npi_pinv_scalar_rcond _npi_polyval _npi_power "
     "_npi_power_scalar _npi_powerd _npi_radians _npi_rarctan2_scalar _npi_rayleigh _npi_rcopysign_scalar "
     "_npi_reciprocal _npi_rint _npi_rldexp_scalar _npi_rmod_scalar _npi_rot90 _npi_rpower_scalar "
     "_npi_rsubtract_scalar _npi_rtrue_divide_scalar _npi_share_memory _npi_sign _npi_sin _npi_sinh "
     "_npi_solve _npi_sqrt _npi_square _npi_stack _npi_std _npi_subtract _npi_subtract_scalar _npi_svd "
     "_npi_tan _npi_tanh _npi_tensordot _npi_tensordot_int_axes _npi_tensorinv _npi_tensorsolve _npi_tril "
     "_npi_true_divide _npi_true_divide_scalar _npi_trunc _npi_uniform _npi_uniform_n _npi_unique _npi_var "
     "_npi_vstack _npi_weibull _npi_where _npi_where_lscalar _npi_where_rscalar _npi_where_scalar2 "
     "_npi_zeros _npx_constraint_check _npx_nonzero=_npi_nonzero _npx_relu _npx_reshape=_npi_reshape "
     "_npx_sigmoid"},
    {"it needs quantisation, which is not built yet",
     "_contrib_calibrate_entropy _contrib_dequantize _contrib_quantize _contrib_quantize_asym "
     "_contrib_quantize_v2 _contrib_quantized_act _contrib_quantized_batch_norm _contrib_quantized_concat "
     "_contrib_quantized_conv _contrib_quantized_elemwise_add _contrib_quantized_elemwise_mul "
     "_contrib_quantized_embedding _contrib_quantized_flatten _contrib_quantized_fully_connected "
     "_contrib_quantized_pooling _contrib_quantized_rnn _contrib_requantize"},
    {"MXNet's MKLDNN backend made it; export the model without that, since libmx fuses by itself",
     "_sg_mkldnn_conv _sg_mkldnn_fully_connected _sg_mkldnn_selfatt_qk _sg_mkldnn_selfatt_valatt"},
    {"MXNet cannot run it as an operator either, since no attribute holds an image; call it with "
     "MXFuncInvokeEx, or use _cvimdecode",
     "_imdecode"},
    {"it is a part of MXNet's own machinery",
     "_CachedOp _CachedOpThreadSafe _CrossDeviceCopy _NoGradient _broadcast_backward "
     "_contrib_backward_gradientmultiplier _contrib_backward_hawkesll _contrib_backward_index_copy "
     "_contrib_backward_quadratic _npi_backward_ediff1d _npi_backward_nan_to_num _npi_backward_polyval "
     "_npi_hsplit_backward _split_v2_backward"},
};

AbsentOperator describe(const std::string& spellings, const char* reason) {
  std::istringstream names(spellings);
  AbsentOperator absent;
  std::getline(names, absent.name, '=');
  for (std::string alias; std::getline(names, alias, '=');) absent.aliases.push_back(alias);
  absent.explanation = text("Not implemented in libmx: ", reason, ".");
  return absent;
}

}  // namespace

void AbsentOperator::refuse() const { fail(name, ": ", explanation); }

const std::vector<AbsentOperator>& absent_operators() {
  static const auto* const all = [] {
    auto* found = new std::vector<AbsentOperator>;
    for (const Group& group : groups) {
      std::istringstream operators(group.operators);
      for (std::string spellings; operators >> spellings;) {
        AbsentOperator absent = describe(spellings, group.reason);
        if (Registry::get().find(absent.name) == nullptr) found->push_back(std::move(absent));
      }
    }
    return found;
  }();
  return *all;
}

const AbsentOperator* find_absent_operator(std::string_view name) {
  if (Registry::get().find(name) != nullptr) return nullptr;
  for (const AbsentOperator& absent : absent_operators()) {
    if (absent.name == name || std::ranges::count(absent.aliases, name) > 0) return &absent;
  }
  return nullptr;
}

}  // namespace mx
