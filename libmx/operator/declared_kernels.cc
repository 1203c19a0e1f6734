#include "converted_operands.h"
#include "mx/kernels/checked_copy.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

// Integers go through float64, so neither they nor a sum of their products may pass 2^53.
void require_exact_integers(const Operator& op, const KernelCall& call) {
  std::vector<TensorType> in_types;
  double largest_product = 1;
  for (const View& input : call.in) {
    const double magnitude = is_floating(input.dtype) ? 0 : checked_magnitude(input);
    if (in_types.size() < 2) largest_product *= magnitude;
    in_types.push_back({input.shape, input.dtype});
  }
  const TensorType result{call.out[0].shape, call.out[0].dtype};
  const double terms =
      op.multiply_adds(in_types, {&result, 1}) / std::max<double>(1, result.shape.elements());
  require_exact_sum(terms, largest_product);
}

}  // namespace

void detail::run_converted(const Operator& op, const KernelCall& call, DType dtype,
                           FunctionRef<void(const KernelCall&)> kernel) {
  const auto matches = [&](const View& view) { return view.dtype == dtype; };
  if (std::ranges::all_of(call.in, matches) && std::ranges::all_of(call.out, matches)) return kernel(call);

  if (!is_floating(call.out[0].dtype)) require_exact_integers(op, call);
  ConvertedOperands operands(dtype);
  std::vector<View> inputs;
  std::vector<View> outputs;
  for (const View& input : call.in) inputs.push_back(operands.for_input(input));
  for (const View& output : call.out) outputs.push_back(operands.for_output(output));
  kernel({inputs, outputs, call.is_training, call.random});
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (op.mutates(index, call.is_training)) copy(inputs[index], call.in[index]);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    copy_results(outputs[index], call.out[index]);
    if (call.out[index].dtype == DType::int64) checked_magnitude(call.out[index]);
  }
}

DType detail::floating_compute_dtype(const KernelCall& call) {
  const DType leading = call.in.empty() ? call.out[0].dtype : call.in[0].dtype;
  return compute_dtype(leading) == DType::float32 ? DType::float32 : DType::float64;
}

void detail::prepare_and_run(const Operator& op, const KernelCall& call) {
  SmallVector<TensorType> inputs;
  for (const View& input : call.in) inputs.push_back({input.shape, input.dtype});
  op.prepare(inputs)(call);
}

void detail::copy_view(const KernelCall& call) { copy(call.in[0], call.out[0]); }

}  // namespace mx
