#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"
#include "reduced_axes.h"

namespace mx {
namespace {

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
    const AxisSplit split = axis && !input.shape.empty() ? AxisSplit(input.shape, input.shape.axis(*axis))
                                                         : AxisSplit({input.elements()}, 0);
    if (output.elements() == 0) return;
    const Tiling tiling(split);
    parallel_each(tiling.groups(), input.elements() / tiling.groups(), [&](int64_t group) {
      PerTile<T> room;
      PerTile<T> extremes;
      PerTile<int64_t> positions;
      Tiling::Tile tile;
      for (int64_t step = 0; step < tiling.steps(); ++step) {
        tile = tiling.at(group, step);
        const T* values = read_tile(input, tile.first, tile.elements(), room);
        tile.each([&, values, is_largest = finds_largest](int64_t at, int64_t line, int64_t position) {
          const T value = values[at];
          const auto is_no_better = [&](T best) {
            return (is_largest ? value <= best : value >= best) || std::isnan(best);
          };
          if (position > 0 && is_no_better(extremes[line])) return;
          positions[line] = position;
          extremes[line] = value;
        });
      }
      copy_positions(view_of(positions.data(), {tile.lines()}),
                     part_of(output, tile.first_line, tile.lines()));
    });
  }

  void run(const KernelCall& call) const {
    switch (compute_dtype(call.in[0].dtype)) {
      case DType::float32: return search<float>(call.in[0], call.out[0]);
      case DType::float64: return search<double>(call.in[0], call.out[0]);
      default: return search<int64_t>(call.in[0], call.out[0]);
    }
  }
};

/// NumPy's form gives int64, and may leave no axes.
struct IndexOfExtreme : PositionOfExtreme {
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }

  void infer(Inference& io) const {
    const Shape& input = io.shape(0);
    const int along = normalize_axis(axis.value_or(0), std::max(input.rank(), 1));
    const bool is_flat = !axis || input.empty();
    require((is_flat ? input.elements() : input[along]) > 0, "data has shape ", input,
            ", so there are no elements to choose from");
    if (is_flat) return io.set_output(0, Dims(keepdims ? input.size() : 0, 1));
    io.set_output(0, keepdims ? input.with(along, 1) : input.without(along));
  }
};

struct LargestChannel {
  PositionOfExtreme search{.axis = 1};

  void infer(Inference& io) const { search.infer(io); }
  void run(const KernelCall& call) const { search.run(call); }
};

const Family family([] {
  declare("argmax", "The position of the first largest element or NaN, in the dtype of the data.",
          PositionOfExtreme{true})
      .zero_gradient()
      .yields(Yield::positions);
  declare("argmin", "The position of the first smallest element or NaN, in the dtype of the data.",
          PositionOfExtreme{false})
      .zero_gradient()
      .yields(Yield::positions);
  declare("_npi_argmax", "The position of the first largest element or NaN, as int64.",
          IndexOfExtreme{{true}})
      .zero_gradient()
      .yields(Yield::positions);
  declare("_npi_argmin", "The position of the first smallest element or NaN, as int64.",
          IndexOfExtreme{{false}})
      .zero_gradient()
      .yields(Yield::positions);
  declare<LargestChannel>("argmax_channel", "Like `argmax` along axis 1.")
      .zero_gradient()
      .yields(Yield::positions);
});

}  // namespace
}  // namespace mx
