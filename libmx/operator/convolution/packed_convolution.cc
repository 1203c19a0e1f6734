#include "exact_convolution.h"
#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

struct PackedSettings : ExactConvolution {
  PackedConvolution use;

  void fields(Fields& f) {
    ExactConvolution::fields(f);
    f("has_bias", use.has_bias, "Whether there is a bias.");
    f("has_residual", use.has_residual, "Whether an array is added before the activation.");
    f.choice("activation", use.activation.kind, {"none", "relu", "leaky_relu", "clip", "sigmoid", "tanh"},
             "Applied last.");
    f("alpha", use.activation.alpha, "First setting of the activation.");
    f("beta", use.activation.beta, "Second setting of the activation.");
    f("threads", use.threads, "Threads to run on.").at_least(1).at_most(4096);
  }

  void validate() {
    ExactConvolution::validate();
    use.geometry = geometry();
    require(PackedConvolution::is_available(use.geometry), "this convolution cannot be packed");
  }

  void infer_dtypes(Inference& io) const {
    io.expect_dtype(0, DType::float32);
    io.dtypes_by_ports();
  }
};

struct PackWeight : PackedSettings {
  void infer(Inference& io) const {
    io.expect_input(0, weight_shape());
    io.set_output(0, {use.packed_elements()});
  }
  void run(const KernelCall& call) const { use.pack(call.input<float>(0), call.output<float>(0)); }
};

struct RunPacked : PackedSettings {
  // The residual is first, so that the result can take its place.
  void ports(Ports& p) const {
    p.input("residual").only_if(use.has_residual);
    p.input("data");
    p.input("weight");
    p.input("bias").only_if(use.has_bias);
  }
  int data_input() const { return use.has_residual ? 1 : 0; }

  void infer(Inference& io) const {
    if (use.has_residual) io.expect_input(0, result_shape());
    io.expect_input(data_input(), data_shape());
    io.expect_input(data_input() + 1, {use.packed_elements()});
    if (use.has_bias) io.expect_input(data_input() + 2, {filters});
    io.set_output(0, result_shape());
  }

  void run(const KernelCall& call) const {
    if (use.has_residual) copy(call.in[0], call.out[0]);
    const float* bias = use.has_bias ? call.input<float>(data_input() + 2) : nullptr;
    use.run(call.input<float>(data_input()), call.input<float>(data_input() + 1), bias,
            call.output<float>(0));
  }
};

void declare_packed_convolutions() {
  declare<PackWeight>("_internal_pack_weight", "Rearranges a weight for one packed convolution.").heavy();
  declare<RunPacked>("_internal_packed_convolve", "Convolution with a packed weight and an activation.")
      .heavy();
  declare<RunPacked>("_internal_packed_convolve_add", "The same, adding a residual before the activation.")
      .heavy()
      .in_place();
}

const Family family(declare_packed_convolutions);

}  // namespace

Value fuse_convolution(const ExactConvolution& convolution, const Values& inputs, const Epilogue& epilogue) {
  if (inputs[0].dtype() != DType::float32 || !PackedConvolution::is_available(convolution.geometry()))
    return {};
  Value weight = reshape(inputs[1], convolution.weight_shape());
  Value bias = inputs.size() > 2 ? inputs[2] : Value();
  if (epilogue.scale) {
    const Value scale = reshape(epilogue.scale, {convolution.filters});
    const Value shift = reshape(epilogue.shift, {convolution.filters});
    weight = weight * along_axis(scale, 0, weight.rank());
    bias = bias ? bias * scale + shift : shift;
  }

  constexpr std::array activations = {"none", "relu", "leaky_relu", "clip", "sigmoid", "tanh"};
  const Attributes settings = with(
      convolution.settings(), {{"has_bias", static_cast<bool>(bias)},
                               {"has_residual", static_cast<bool>(epilogue.residual)},
                               {"activation", activations[static_cast<size_t>(epilogue.activation.kind)]},
                               {"alpha", epilogue.activation.alpha},
                               {"beta", epilogue.activation.beta},
                               {"threads", team_size()}});
  Values operands = {reshape(inputs[0], convolution.data_shape()),
                     call("_internal_pack_weight", {weight}, settings)};
  if (bias) operands.push_back(bias);
  if (!epilogue.residual) return call("_internal_packed_convolve", operands, settings);
  operands.insert(operands.begin(), reshape(epilogue.residual, convolution.result_shape()));
  return call("_internal_packed_convolve_add", operands, settings);
}

}  // namespace mx
