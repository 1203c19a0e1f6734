#include <utility>

#include "line_sorters.h"
#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

/// The positions of the first `count` elements in sorted order along an axis. Ties keep their order.
struct Order {
  int axis = 0;
  int64_t count = 0;
  bool is_ascend = true;

  void fields(Fields& f) {
    f("axis", axis, "Axis to sort along.");
    f("count", count, "Number of positions to give.").at_least(0);
    f("is_ascend", is_ascend, "Smallest first.");
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }
  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    require(count <= data[data.axis(axis)], "axis ", axis, " of data ", data, " has fewer than ", count,
            " entries");
    io.set_output(0, data.with(data.axis(axis), count));
  }

  template <class T, class Key>
  void sort_lines(const View& data, AxisSplit split, int64_t* positions) const {
    const ReadAs<T> values(data);
    const int64_t lines = split.outer * split.inner;
    const auto start_of = [&](int64_t line, int64_t size) {
      return (line / split.inner * size * split.inner) + (line % split.inner);
    };
    parallel_for(lines, 16 * split.size, [&](int64_t line, int64_t end) {
      if constexpr (std::is_same_v<T, float>) {
        if (split.size <= SortingNetwork::longest && count >= split.size / 32) {
          SortingNetwork network(split.size, is_ascend);
          for (constexpr int64_t lanes = SortingNetwork::lanes; line + lanes <= end; line += lanes) {
            std::array<const float*, lanes> starts;
            for (int64_t lane = 0; lane < lanes; ++lane)
              starts[lane] = &values[start_of(line + lane, split.size)];
            network.load(starts, split.inner);
            network.sort();
            for (int64_t lane = 0; lane < lanes; ++lane)
              network.store(lane, count, positions + start_of(line + lane, count), split.inner);
          }
        }
      }
      LineSorter<T, Key> sorter(split.size, is_ascend);
      for (; line < end; ++line)
        sorter.sort(&values[start_of(line, split.size)], split.inner, count,
                    positions + start_of(line, count));
    });
  }

  void run(const KernelCall& call) const {
    const View& data = call.in[0];
    if (call.out[0].elements() == 0) return;
    const AxisSplit split(data.shape, data.shape.axis(axis));
    auto* positions = call.output<int64_t>(0);
    if (!is_floating(data.dtype)) return sort_lines<int64_t, uint64_t>(data, split, positions);
    if (data.dtype == DType::float64 || !std::in_range<uint32_t>(split.size))
      return sort_lines<double, uint64_t>(data, split, positions);
    sort_lines<float, uint32_t>(data, split, positions);
  }
};

/// Sorting is taking the top k with k as large as can be.
struct Ranking {
  enum class Result : uint8_t { value, indices, mask, both };

  bool takes_k = false;
  Result result = Result::indices;
  bool is_ascend = true;
  std::optional<int> axis = -1;
  int64_t k = 0;
  DType dtype = DType::float32;

  void fields(Fields& f) {
    f("axis", axis, "Axis to sort along; the array is flattened first if it is None.");
    if (takes_k) {
      f("k", k, "Number of elements to choose; all if it is less than 1.");
      f.choice(
          "ret_typ", result, {"value", "indices", "mask", "both"},
          "Give the values, their indices, ones at their places among zeros, or the values and the indices.");
    }
    f("is_ascend", is_ascend, "Smallest first. NaN counts as the largest value, and ties keep their order.");
    if (takes_k || result == Result::indices) f("dtype", dtype, "The dtype of indices.");
  }

  void ports(Ports& p) const {
    p.input("data");
    if (result == Result::indices) p.output("output").of_dtype(dtype);
    if (result != Result::value && result != Result::both) return;
    p.output("output0");
    p.output("output1").of_dtype(dtype).hidden(result == Result::value);
  }

  Shape sorted_shape(const Shape& data) const {
    return axis && !data.empty() ? data : Shape{data.elements()};
  }

  void infer(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    Shape shape = sorted_shape(data);
    int64_t& size = shape[shape.axis(axis.value_or(0))];
    require(size == unknown_size || k <= size, "k is ", k, ", but data ", data, " has only ", size,
            " entries to choose from");
    const bool gives_indices = result == Result::indices || result == Result::both;
    require(!gives_indices || size - 1 <= largest_exact_integer(dtype), "dtype ", dtype,
            " cannot hold every index below ", size, "; use int64");
    if (k > 0) size = k;
    for (int output = 0; output < io.output_count(); ++output)
      io.set_output(output, result == Result::mask ? data : shape);
  }

  Values expand(const Call& c) const {
    const Value data = reshape(c.in[0], sorted_shape(c.in[0].shape()));
    const int along = data.shape().axis(axis.value_or(0));
    const int64_t count = k > 0 ? k : data.shape()[along];
    const Value order =
        call("_internal_order", {data}, {{"axis", along}, {"count", count}, {"is_ascend", is_ascend}});
    const Gather gather = Gather::elements(data.shape(), along, count);
    if (result == Result::indices) return {cast(order, dtype)};
    if (result == Result::mask)
      return {gather.add(full(c.graph, order.shape(), data.dtype(), 1), order, c.in[0].shape())};
    return {gather.take(data, order, order.shape()), cast(order, dtype)};
  }
};

const Family family([] {
  declare<Order>("_internal_order", "The positions of the first elements in sorted order.")
      .zero_gradient()
      .yields(Yield::positions);
  declare("sort", "The elements in sorted order along an axis.", Ranking{.result = Ranking::Result::value})
      .aliases({"_npi_sort"});
  declare<Ranking>("argsort", "The indices that would sort the elements along an axis.")
      .aliases({"_npi_argsort"});
  declare("topk", "The k largest or smallest elements along an axis, in order.",
          Ranking{.takes_k = true, .is_ascend = false, .k = 1})
      .aliases({"_npx_topk"});
});

}  // namespace
}  // namespace mx
