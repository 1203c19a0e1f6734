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
