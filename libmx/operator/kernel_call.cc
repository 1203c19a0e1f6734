#include "mx/operator/kernel_call.h"

#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {

void run_converted(const Operator& op, const KernelCall& call, DType dtype,
                   FunctionRef<void(const KernelCall&)> kernel) {
  const auto matches = [&](const View& view) { return view.dtype == dtype; };
  if (std::ranges::all_of(call.in, matches) && std::ranges::all_of(call.out, matches)) return kernel(call);

  std::vector<ScratchView> temporaries;
  const auto stand_in = [&](const View& view) -> View {
    if (matches(view)) return view;
    return temporaries.emplace_back(view.shape, dtype);
  };
  std::vector<View> inputs;
  std::vector<View> outputs;
  for (const View& input : call.in) copy(input, inputs.emplace_back(stand_in(input)));
  for (const View& output : call.out) outputs.push_back(stand_in(output));
  kernel({inputs, outputs, call.is_training, call.random});
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (op.mutates(index, call.is_training)) copy(inputs[index], call.in[index]);
  }
  for (size_t index = 0; index < outputs.size(); ++index) copy(outputs[index], call.out[index]);
}

DType detail::floating_compute_dtype(const KernelCall& call) {
  const DType leading = call.in.empty() ? call.out[0].dtype : call.in[0].dtype;
  return compute_dtype(leading) == DType::float32 ? DType::float32 : DType::float64;
}

void detail::copy_view(const KernelCall& call) { copy(call.in[0], call.out[0]); }

}  // namespace mx
