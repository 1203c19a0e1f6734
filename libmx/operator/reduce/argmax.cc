#include <bit>
#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"
#include "mx/kernels/vectorize.h"
#include "reduced_axes.h"

namespace mx {
namespace {

/// The best element so far of each line in a group of tiles, and its position.
template <class T, bool finds_largest>
struct Leaders {
  // A tie goes to the earlier one, and NaN beats any number.
  static bool beats(T value, T best) {
    return !(finds_largest ? value <= best : value >= best) & !std::isnan(best);
  }

  /// Finds the best of a row, which may be NaN. Floats are compared as integers, since the compiler
  /// vectorises only the extreme of those.
  static T best_of(const T* row, int64_t count) {
    using Key = std::conditional_t<sizeof(T) == sizeof(int32_t), int32_t, int64_t>;
    // Negative floats are in reverse order. This is its own inverse.
    const auto ordered = [](Key bits) {
      const Key sign = std::is_integral_v<T> ? 0 : bits >> ((8 * sizeof(Key)) - 1);
      return bits ^ (sign & std::numeric_limits<Key>::max());
    };
    Key least = std::numeric_limits<Key>::max();
    Key most = std::numeric_limits<Key>::min();
    for (int64_t at = 0; at < count; ++at) {
      const Key key = ordered(std::bit_cast<Key>(row[at]));
      least = std::min(least, key);
      most = std::max(most, key);
    }
    // NaN lies at either end, by its sign.
    const auto worst = std::bit_cast<T>(ordered(finds_largest ? least : most));
    return std::isnan(worst) ? worst : std::bit_cast<T>(ordered(finds_largest ? most : least));
  }

  // Two passes without a branch are quicker than one that is surprised by each new leader.
  void see_row(const T* row, int32_t count, int64_t first_position, int64_t line) {
    const T best = best_of(row, count);
    if (first_position > 0 && !beats(best, values[line])) return;
    int32_t position = count;
    if (std::isnan(best)) {
      position =
          static_cast<int32_t>(std::find_if(row, row + count, [](T x) { return std::isnan(x); }) - row);
    } else {
      // The other elements count as lying beyond the tile.
      for (int32_t at = 0; at < count; ++at)
        position = std::min(position, at | (row[at] == best ? 0 : int32_t{tile_capacity}));
    }
    values[line] = best;
    positions[line] = first_position + position;
  }

  void see(const T* elements, const Tiling::Tile tile) {
    for (int64_t row = 0; row < tile.rows; ++row, elements += tile.columns) {
      const int64_t position = tile.first_position + row;
      if (tile.lines_are_rows) {
        see_row(elements, static_cast<int32_t>(tile.columns), tile.first_position, row);
      } else if (position == 0) {
        std::copy_n(elements, tile.columns, values.begin());
        std::fill_n(positions.begin(), tile.columns, 0);
      } else {
#pragma omp simd
        for (int64_t line = 0; line < tile.columns; ++line) {
          const T value = elements[line];
          const T best = values[line];
          // Arithmetic, since a choice would become a slow masked store.
          positions[line] += (position - positions[line]) & -int64_t{beats(value, best)};
          const T number = (finds_largest ? value > best : value < best) ? value : best;
          values[line] = std::isnan(value) ? value : number;
        }
      }
    }
  }

  PerTile<T> values;
  PerTile<int64_t> positions;
};

struct PositionOfExtreme {
  bool finds_largest = true;
  bool has_fields = true;
  std::optional<int> axis;
  bool keepdims = false;

  void fields(Fields& f) {
    if (!has_fields) return;
    f("axis", axis, "Axis to search along; the array is flattened first if unset.");
    f("keepdims", keepdims, "Keep that axis, with size one.");
  }

  void infer(Inference& io) const {
    ReducedAxes{.axis = axis ? Dims{*axis} : Dims(), .keepdims = keepdims, .needs_elements = true}.infer(io);
  }

  template <class T>
  void search(const View& input, const View& output) const {
    finds_largest ? search_for<T, true>(input, output) : search_for<T, false>(input, output);
  }

  template <class T, bool largest>
  void search_for(const View& input, const View& output) const {
    const AxisSplit split = axis && !input.shape.empty() ? AxisSplit(input.shape, input.shape.axis(*axis))
                                                         : AxisSplit({input.elements()}, 0);
    if (output.elements() == 0) return;
    const Tiling tiling(split);
    parallel_each(tiling.groups(), input.elements() / tiling.groups(), [&](int64_t group) {
      PerTile<T> room;
      Leaders<T, largest> leaders;
      Tiling::Tile tile;
      for (int64_t step = 0; step < tiling.steps(); ++step) {
        tile = tiling.at(group, step);
        const T* values = read_tile(input, tile.first, tile.elements(), room);
        vectorized([&leaders, values, tile] { leaders.see(values, tile); });
      }
      copy_positions(view_of(leaders.positions.data(), {tile.lines()}),
                     part_of(output, tile.first_line, tile.lines()));
    });
  }

  void run(const KernelCall& call) const {
    switch (compute_dtype(call.in[0].dtype)) {
      case DType::float32: return search<float>(call.in[0], call.out[0]);
      case DType::float64: return search<double>(call.in[0], call.out[0]);
      default: break;
    }
    if (call.in[0].dtype == DType::int64) return search<int64_t>(call.in[0], call.out[0]);
    search<int32_t>(call.in[0], call.out[0]);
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

const Family family([] {
  const auto declare_search = [](const char* name, const char* doc, const auto& op) {
    declare(name, doc, op).zero_gradient().yields(Yield::positions);
  };
  declare_search("argmax", "The position of the first largest element or NaN, in the dtype of the data.",
                 PositionOfExtreme{true});
  declare_search("argmin", "The position of the first smallest element or NaN, in the dtype of the data.",
                 PositionOfExtreme{false});
  declare_search("_npi_argmax", "The position of the first largest element or NaN, as int64.",
                 IndexOfExtreme{{true}});
  declare_search("_npi_argmin", "The position of the first smallest element or NaN, as int64.",
                 IndexOfExtreme{{false}});
  declare_search("argmax_channel", "Like `argmax` along axis 1.",
                 PositionOfExtreme{.has_fields = false, .axis = 1});
});

}  // namespace
}  // namespace mx
