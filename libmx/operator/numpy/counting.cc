#include "index/true_positions.h"
#include "mx/graph/graph.h"
#include "mx/operator/gather.h"
#include "vocabulary.h"

/// \file
/// NumPy's operators whose results have a size that depends on values.

namespace mx {
namespace {

struct Nonzero {
  void infer(Inference& io) const {
    if (io.partial_input(0).has_rank())
      io.set_output(0, {unknown_size, std::max(io.partial_input(0).rank(), 1)});
  }
  DType result_dtype(DTypes inputs) const { return int64_dtype(inputs); }

  Value expand(const Call& c) const {
    const Value x = with_rank(c.in[0], 1);
    return transpose(call("_unravel_index", {true_positions(x)}, {{"shape", x.shape()}}), {1, 0});
  }
};

struct Unique {
  bool return_index = false;
  bool return_inverse = false;
  bool return_counts = false;
  std::optional<int> axis;

  void fields(Fields& f) {
    f("return_index", return_index, "Also give the place where each first occurs.");
    f("return_inverse", return_inverse, "Also give, for each entry of the data, its place in the result.");
    f("return_counts", return_counts, "Also give how often each occurs.");
    f("axis", axis, "Compare the slices along this axis; the array is flattened first if unset.");
  }
  void ports(Ports& p) const {
    p.input("data");
    const int count = 1 + std::ranges::count(std::array{return_index, return_inverse, return_counts}, true);
    if (count > 1) p.numbered_outputs(count);
    for (int output = 1; output < count; ++output) p.outputs[output].of_dtype(DType::int64);
  }
  void infer_dtypes(Inference& io) const { io.dtypes_by_ports(); }

  void infer(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (axis && !data.has_rank()) return;
    io.set_output(0, axis ? data.with(data.axis(*axis), unknown_size) : Shape::of_rank(1));
    for (int output = 1; output < io.output_count(); ++output) io.set_output(output, Shape::of_rank(1));
  }

  /// Sorts by each column in turn, from the last. The sort is stable, so the first decides.
  static Value order_of(const Value& rows) {
    Value order;
    for (int64_t column = rows.shape()[1] - 1; column >= 0; --column) {
      const Value keys = flattened(slice_axis(rows, 1, column, column + 1));
      order = order ? take(order, argsort(take(keys, order, 0)), 0) : argsort(keys);
    }
    return order ? order : iota(rows.graph(), rows.shape()[0]);
  }

  /// Whether each row differs from the one before it. NaN equals NaN.
  static Value is_new(const Value& sorted) {
    const int64_t count = sorted.shape()[0];
    const Value first = full(sorted.graph(), {std::min<int64_t>(count, 1)}, DType::boolean, 1);
    if (count == 0) return first;
    const Value before = slice_axis(sorted, 0, 0, count - 1);
    const Value after = slice_axis(sorted, 0, 1, count);
    const Value both_nan = call("_npi_isnan", {before}) * call("_npi_isnan", {after});
    const Value differs = call("_npi_greater", {call("_npi_not_equal", {before, after}), both_nan});
    return concat({first, call("_np_any", {differs}, {{"axis", 1}})}, 0);
  }

  Values expand(const Call& c) const {
    const Value x = axis ? c.in[0] : flattened(c.in[0]);
    const int along = x.shape().axis(axis.value_or(0));
    const int64_t count = x.shape()[along];
    const Value rows =
        reshape(move_axes(stop_gradient(x), {along}, {0}), {count, x.shape().without(along).elements()});
    const Value order = order_of(rows);
    const Value flags = is_new(take(rows, order, 0));
    const Value starts = true_positions(flags);
    const Value firsts = take(order, starts, 0);

    Values results = {take(x, firsts, along)};
    if (return_index) results.push_back(firsts);
    if (return_inverse)
      results.push_back(Gather::slices({count}, 0, count).put(order, call("cumsum", {flags}) - 1, order));
    if (return_counts) {
      const Value end = full(c.graph, {1}, DType::int64, static_cast<double>(count));
      results.push_back(call("_npi_diff", {concat({starts, end}, 0)}));
    }
    return results;
  }
};

struct Bincount {
  int64_t minlength = 0;
  bool has_weights = false;

  void fields(Fields& f) {
    f("minlength", minlength, "The least number of bins.").at_least(0);
    f("has_weights", has_weights, "Whether there are weights.");
  }
  void ports(Ports& p) const {
    p.input("data", "Integers that are not negative.");
    p.input("weights", "What each adds to its bin, in the place of 1.").only_if(has_weights);
  }

  void infer(Inference& io) const {
    io.set_output(0, Shape::of_rank(1));
    const Shape& data = io.shape(0, 1, "(element,)");
    if (has_weights) io.expect_input(1, data);
  }
  DType result_dtype(DTypes inputs) const { return total_dtype(inputs.last(1)); }

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    require(!is_floating(x.dtype()), "data has dtype ", x.dtype(), ", but must hold integers");
    int64_t bins = minlength;
    if (x.shape()[0] > 0) {
      const std::vector<double> range = c.graph.read(concat({call("min", {x}), call("max", {x})}, 0));
      require(range[0] >= 0, "data holds ", range[0], ", but no element may be negative");
      require(range[1] < 0x1p53, "data holds ", range[1], ", which would take too many bins");
      bins = std::max(bins, static_cast<int64_t>(range[1]) + 1);
    }
    const DType dtype = result_dtype(dtypes_of(c.in));
    const Value weights = has_weights ? cast(c.in[1], dtype) : full(c.graph, x.shape(), dtype, 1);
    return Gather::slices({bins}, 0, x.shape()[0]).add(weights, x, {bins});
  }
};

const Family family([] {
  dialect<Nonzero>("_npx_nonzero", "The coordinates of the elements that are not zero, with a row for each.")
      .aliases({"_npi_nonzero"})
      .inputs({"x"})
      .reads_values();
  dialect<Unique>("_npi_unique", "The different elements or slices of an array, in sorted order.")
      .reads_values();
  dialect<Bincount>("_npi_bincount", "How often each whole number from 0 on occurs.").reads_values();
});

}  // namespace
}  // namespace mx
