#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"
#include "reduced_axes.h"

namespace mx {
namespace {

struct RunningSum {
  std::optional<int> axis;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    f("axis", axis, "Axis to sum along; the array is flattened first if unset.");
    f("dtype", dtype, "The dtype to convert the elements to first.");
  }

  void infer(Inference& io) const {
    if (!axis || io.shape(0).empty()) return io.set_output(0, {io.shape(0).elements()});
    io.same_shape();
    io.shape(0).axis(*axis);
  }

  void infer_dtypes(Inference& io) const {
    io.set_output_dtype(0, dtype.value_or(io.dtype(0) == DType::boolean ? DType::int64 : io.dtype(0)));
  }

  /// Elements are read as `T`, and added up in `Total`.
  template <class T, class Total = T>
  void accumulate(const View& input, const View& output) const {
    if (input.elements() == 0) return;
    const Tiling tiling(AxisSplit(output.shape, output.shape.axis(axis.value_or(0))));
    parallel_each(tiling.groups(), input.elements() / tiling.groups(), [&](int64_t group) {
      const auto plus = [](Total total, T term) -> Total { return narrowed(TotalOf<T>{total} + term); };
      PerTile<T> room;
      PerTile<Total> totals;
      std::fill_n(totals.begin(), tiling.at(group, 0).lines(),
                  static_cast<Total>(-0.0));  // keeps a zero's sign
      for (int64_t step = 0; step < tiling.steps(); ++step) {
        const Tiling::Tile tile = tiling.at(group, step);
        const T* terms = read_tile(input, tile.first, tile.elements(), room);
        T* sums = output.dtype == dtype_of<T> ? output.as<T>() + tile.first : room.data();
        for (int64_t row = 0; row < tile.rows; ++row) {
          const int64_t start = row * tile.columns;
          if (tile.lines_are_rows) {
            Total total = totals[row];
            for (int64_t at = start; at < start + tile.columns; ++at)
              sums[at] = static_cast<T>(total = plus(total, terms[at]));
            totals[row] = total;
          } else {
            for (int64_t line = 0; line < tile.columns; ++line)
              sums[start + line] = static_cast<T>(totals[line] = plus(totals[line], terms[start + line]));
          }
        }
        if (sums == room.data())
          copy_results(view_of(sums, {tile.elements()}), part_of(output, tile.first, tile.elements()));
      }
    });
  }

  // In double precision, since the error of a running sum grows with its length.
  void run(const KernelCall& call) const {
    const View& result = call.out[0];
    const bool converts = call.in[0].dtype != result.dtype;
    if (converts) copy_results(call.in[0], {result.data, call.in[0].shape, result.dtype});
    const View& terms = converts ? result : call.in[0];
    if (compute_dtype(result.dtype) == DType::float32) return accumulate<float, double>(terms, result);
    is_floating(result.dtype) ? accumulate<double>(terms, result) : accumulate<int64_t>(terms, result);
  }

  Value gradient(const Grad& g) const {
    const int along = g.dy.shape().axis(axis.value_or(0));
    const auto reversed = [&](const Value& x) { return call("reverse", {x}, {{"axis", Dims{along}}}); };
    return reshape(reversed(call("cumsum", {reversed(g.dy)}, {{"axis", along}})), g.x.shape());
  }
};

const Family family([] {
  declare<RunningSum>("_np_cumsum", "The running sum along an axis.").aliases({"cumsum"}).inputs({"a"});
});

}  // namespace
}  // namespace mx
