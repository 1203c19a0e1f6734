#include "slabs.h"

#include <vector>

#include "mx/kernels/tiling.h"

namespace mx {

void for_each_slab(const KernelCall& call, AxisSplit split, DType dtype, std::initializer_list<size_t> shared,
                   FunctionRef<void(const KernelCall&, AxisSplit)> kernel) {
  const auto matches = [&](const View& view) { return view.dtype == dtype; };
  if (std::ranges::all_of(call.in, matches) && std::ranges::all_of(call.out, matches))
    return kernel(call, split);

  constexpr int64_t slab_elements = 1 << 20;
  const int64_t most = std::max<int64_t>(1, slab_elements / std::max<int64_t>(1, split.size * split.inner));
  for (int64_t first = 0; first < split.outer; first += most) {
    AxisSplit slab = split;
    slab.outer = std::min(most, split.outer - first);
    const auto part = [&](const View& whole) {
      const int64_t stride = whole.elements() / split.outer;
      return part_of(whole, first * stride, slab.outer * stride);
    };
    std::vector<ScratchView> temporaries;
    const auto stand_in = [&](const View& view) -> View {
      if (matches(view)) return view;
      return temporaries.emplace_back(view.shape, dtype);
    };
    std::vector<View> inputs;
    std::vector<View> outputs;
    for (size_t index = 0; index < call.in.size(); ++index) {
      const View input = std::ranges::count(shared, index) > 0 ? call.in[index] : part(call.in[index]);
      copy(input, inputs.emplace_back(stand_in(input)));
    }
    for (const View& output : call.out) outputs.push_back(stand_in(part(output)));
    kernel({inputs, outputs}, slab);
    for (size_t index = 0; index < outputs.size(); ++index) copy(outputs[index], part(call.out[index]));
  }
}

}  // namespace mx
