#include "slabs.h"

#include "converted_operands.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/strided.h"

namespace mx {
namespace {

/// Some of the lines of `whole`: a few entries of its outer axis, or a part of one.
struct Slab {
  AxisSplit whole;
  AxisSplit part;
  int64_t first_outer;
  int64_t first_inner;

  Strided window_on(const View& operand) const {
    const int64_t length = operand.elements() / (whole.outer * whole.inner);
    return Strided(operand.reshaped({whole.outer, length, whole.inner}))
        .sliced(0, first_outer, part.outer)
        .sliced(2, first_inner, part.inner);
  }

  void run(const KernelCall& call, DType dtype, std::initializer_list<size_t> shared,
           FunctionRef<void(const KernelCall&, AxisSplit)> kernel) const {
    const bool has_gaps = part.inner < whole.inner;
    std::vector<ScratchView> packed;
    const auto part_of = [&](const View& operand) -> View {
      const Strided window = window_on(operand);
      if (has_gaps) return packed.emplace_back(window.shape, window.dtype);
      return {window.data, window.shape, window.dtype};
    };
    ConvertedOperands operands(dtype);
    std::vector<View> inputs;
    for (size_t index = 0; index < call.in.size(); ++index) {
      const bool is_shared = std::ranges::count(shared, index) > 0;
      const View input = is_shared ? call.in[index] : part_of(call.in[index]);
      if (has_gaps && !is_shared) copy_strided(window_on(call.in[index]), input);
      inputs.push_back(operands.for_input(input));
    }
    std::vector<View> results;
    std::vector<View> outputs;
    for (const View& output : call.out)
      outputs.push_back(operands.for_output(results.emplace_back(part_of(output))));
    kernel({inputs, outputs}, part);
    for (size_t index = 0; index < outputs.size(); ++index) {
      copy_results(outputs[index], results[index]);
      if (has_gaps) copy_strided(results[index], window_on(call.out[index]));
    }
  }
};

}  // namespace

void for_each_slab(const KernelCall& call, AxisSplit split, DType dtype, std::initializer_list<size_t> shared,
                   FunctionRef<void(const KernelCall&, AxisSplit)> kernel) {
  const auto matches = [&](const View& view) { return view.dtype == dtype; };
  if (std::ranges::all_of(call.in, matches) && std::ranges::all_of(call.out, matches))
    return kernel(call, split);
  if (split.inner == 0) return;

  constexpr int64_t slab_elements = 1 << 19;
  constexpr int64_t least_inner = 16;  // fewer neighbouring lines would not fill a vector
  const int64_t lines = slab_elements / std::max<int64_t>(1, split.size);
  const int64_t most_outer = std::max<int64_t>(1, lines / split.inner);
  const int64_t most_inner = std::max(least_inner, lines);
  for (int64_t outer = 0; outer < split.outer; outer += most_outer) {
    for (int64_t inner = 0; inner < split.inner; inner += most_inner) {
      Slab slab{split, split, outer, inner};
      slab.part.outer = std::min(most_outer, split.outer - outer);
      slab.part.inner = std::min(most_inner, split.inner - inner);
      slab.run(call, dtype, shared, kernel);
    }
  }
}

}  // namespace mx
