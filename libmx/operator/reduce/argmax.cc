#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "reduced_axes.h"

namespace mx {
namespace {

// Only the positions that are found count, since many a long axis has its extreme within the dtype's reach.
void require_exact(const int64_t* positions, const View& output) {
  const ReadAs<int64_t> stored(output);
  for (int64_t line = 0; line < output.elements(); ++line) {
    require(stored.data()[line] == positions[line], "dtype ", output.dtype, " cannot hold the position ",
            positions[line], "; convert the data to a wider dtype, or use topk with dtype int64");
  }
}

struct PositionOfExtreme {
  bool finds_largest = true;
  std::optional<int> axis;
  bool keepdims = false;

  void fields(Fields& f) {
    f("axis", axis, "Axis to search along; the array is flattened first if unset.");
    f("keepdims", keepdims, "Keep that axis, with size one.");
  }

  void infer(Inference& io) const {
    ReducedAxes{.axis = axis ? Dims{*axis} : Dims(), .keepdims = keepdims, .needs_elements = true}.infer(io);
  }

  template <class T>
  void search(const View& input, const View& output) const {
    const AxisSplit split =
        axis ? AxisSplit(input.shape, input.shape.axis(*axis)) : AxisSplit({input.elements()}, 0);
    const ReadAs<T> elements(input);
    const Scratch<int64_t> positions(output.elements());
    parallel_each(positions.size(), split.size, [&](int64_t line) {
      const T* first =
          elements.data() + (line / split.inner * split.size * split.inner) + (line % split.inner);
      int64_t best = 0;
      T extreme = *first;
      for (int64_t position = 1; position < split.size && !std::isnan(extreme); ++position) {
        const T value = first[position * split.inner];
        if (finds_largest ? value <= extreme : value >= extreme) continue;
        best = position;
        extreme = value;
      }
      positions[line] = best;
    });
    copy(positions.view(output.shape), output);
    require_exact(positions.data(), output);
  }

  void run(const KernelCall& call) const {
    switch (compute_dtype(call.in[0].dtype)) {
      case DType::float32: return search<float>(call.in[0], call.out[0]);
      case DType::float64: return search<double>(call.in[0], call.out[0]);
      default: return search<int64_t>(call.in[0], call.out[0]);
    }
  }
};

struct LargestChannel {
  PositionOfExtreme search{.axis = 1};

  void infer(Inference& io) const { search.infer(io); }
  void run(const KernelCall& call) const { search.run(call); }
};

void declare_positions() {
  declare("argmax", "The position of the first largest element or NaN, in the dtype of the data.",
          PositionOfExtreme{true})
      .zero_gradient();
  declare("argmin", "The position of the first smallest element or NaN, in the dtype of the data.",
          PositionOfExtreme{false})
      .zero_gradient();
  declare<LargestChannel>("argmax_channel", "Like `argmax` along axis 1.").zero_gradient();
}

const Family family(declare_positions);

}  // namespace
}  // namespace mx
