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
    const DType result = dtype.value_or(io.dtype(0) == DType::boolean ? DType::int64 : io.dtype(0));
    if (result != DType::unknown) io.set_output_dtype(0, result);
  }

  template <class T>
  void accumulate(const View& values) const {
    if (values.elements() == 0) return;
    const Tiling tiling(AxisSplit(values.shape, values.shape.axis(axis.value_or(0))));
    parallel_each(tiling.groups(), values.elements() / tiling.groups(), [&](int64_t group) {
      PerTile<T> sums;
      PerTile<T> totals;
      for (int64_t step = 0; step < tiling.steps(); ++step) {
        const Tiling::Tile tile = tiling.at(group, step);
        const T* terms = read_tile(values, tile.first, tile.elements(), sums);
        tile.each([&](int64_t at, int64_t line, int64_t position) {
          sums[at] = totals[line] =
              position == 0 ? terms[at] : narrowed(TotalOf<T>{totals[line]} + terms[at]);
        });
        copy_results(view_of(sums.data(), {tile.elements()}), part_of(values, tile.first, tile.elements()));
      }
    });
  }

  // In double precision, since the error of a running sum grows with its length.
  void run(const KernelCall& call) const {
    const View& result = call.out[0];
    copy_results(call.in[0], {result.data, call.in[0].shape, result.dtype});
    is_floating(result.dtype) ? accumulate<double>(result) : accumulate<int64_t>(result);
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
