#include "declare_onnx.h"
#include "index/true_positions.h"

namespace mx {
namespace {

/// The row-major offsets in `shape` of points whose coordinates lie along the last axis.
Value offsets_of_points(const Value& points, const Shape& shape) {
  const Shape listed = points.shape().without(points.rank() - 1);
  const Value columns = transpose(reshape(points, {listed.elements(), shape.rank()}), {1, 0});
  return reshape(call("_internal_offsets", {columns}, {{"shape", shape}}), listed);
}

/// The offsets in `shape` of the elements that `indices` choose along `axis`. They may cover less than
/// `shape`.
Value offsets_of_elements(const Shape& shape, const Value& indices, int axis) {
  require(indices.rank() == shape.rank(), "indices ", indices.shape(), " must have as many axes as data ",
          shape);
  const Dims strides = shape.strides();
  Value offsets = within(indices, shape[axis]) * static_cast<double>(strides[axis]);
  for (const int64_t other : other_axes(shape.rank(), {axis})) {
    const int64_t size = indices.shape()[other];
    require(size <= shape[other], "indices ", indices.shape(), " are larger than data ", shape);
    const Value steps = iota(indices.graph(), size) * static_cast<double>(strides[other]);
    offsets = offsets + along_axis(steps, static_cast<int>(other), shape.rank());
  }
  return offsets;
}

// A table of 16-bit floats is not converted as a whole.
Value gather(const OnnxCall& c) {
  const Value table = c.given[c.slot_of(0)];
  return take(table, within(c[1], table.shape()[c.axis(0)]), c.axis(0));
}

/// How many leading axes of `data` the points of `indices` reach, after `skipped` ones.
int indexed_axes(const Value& data, const Value& indices, int64_t skipped) {
  require(skipped >= 0 && skipped < indices.rank() && skipped + indices.shape().back() <= data.rank(),
          "indices of shape ", indices.shape(), " do not fit data of shape ", data.shape());
  return static_cast<int>(skipped + indices.shape().back());
}

Value as_rows(const Value& x, int leading_axes) {
  return reshape(x,
                 x.shape().part(leading_axes, x.rank()).with_inserted(0, x.shape().product(0, leading_axes)));
}

Value gather_points(const OnnxCall& c) {
  const Shape& shape = c[0].shape();
  const int end = indexed_axes(c[0], c[1], c.integer("batch_dims", 0));
  const auto first = static_cast<int>(c.integer("batch_dims", 0));
  Value rows = offsets_of_points(c[1], shape.part(first, end));
  if (first > 0) {
    const Value starts =
        iota(c.graph, shape.product(0, first)) * static_cast<double>(shape.product(first, end));
    rows = rows + reshape(starts, join(shape.part(0, first), Dims(rows.rank() - first, 1)));
  }
  return take(as_rows(c[0], end), rows, 0);
}

/// `rows`, with `updates` put or added at the row numbers `targets`.
Value scatter_rows(const OnnxCall& c, const Value& rows, const Value& targets, const Value& updates) {
  const Gather plan = Gather::slices(rows.shape(), 0, targets.shape().elements());
  const Shape expected = join(targets.shape(), rows.shape().without(0));
  require(updates.shape() == expected, "updates have shape ", updates.shape(), ", but must have shape ",
          expected);
  const bool adds = c.choice("reduction", {"none", "add"}) == "add";
  return reshape(adds ? rows + plan.add(updates, targets, rows.shape()) : plan.put(rows, updates, targets),
                 c[0].shape());
}

Value scatter_points(const OnnxCall& c) {
  const int end = indexed_axes(c[0], c[1], 0);
  return scatter_rows(c, as_rows(c[0], end), offsets_of_points(c[1], c[0].shape().part(0, end)), c[2]);
}

Value one_hot(const OnnxCall& c) {
  const int64_t depth = c.read_integer(1);
  const int axis = normalize_axis(c.integer("axis", -1), c[0].rank() + 1);
  const Value given = with_unit_axis(cast(c[0], DType::int64), axis);
  const Value classes = given + ((given < 0) * static_cast<double>(depth));
  const Value is_chosen = equal(classes, along_axis(iota(c.graph, depth), axis, classes.rank()));
  return take(c[2], is_chosen, 0);
}

Value compress(const OnnxCall& c) {
  return c.has("axis") ? take(c[0], true_positions(c[1]), c.axis({}))
                       : take(flattened(c[0]), true_positions(c[1]), 0);
}

Values unique(const OnnxCall& c) {
  const int axis = c.has("axis") ? c.axis({}) : 0;
  Values found =
      call_all("_npi_unique", {c.has("axis") ? c[0] : flattened(c[0])},
               {{"return_index", true}, {"return_inverse", true}, {"return_counts", true}, {"axis", axis}});
  if (c.flag("sorted", true)) return found;
  const Value order = argsort(found[1]);
  return {take(found[0], order, axis), take(found[1], order, 0), take(argsort(order), found[2], 0),
          take(found[3], order, 0)};
}

Value reverse_sequences(const OnnxCall& c) {
  const int time = normalize_axis(c.integer("time_axis", 0), c[0].rank());
  const int batch = normalize_axis(c.integer("batch_axis", 1), c[0].rank());
  const Value steps = along_axis(iota(c.graph, c[0].shape()[time]), time, c[0].rank());
  const Value lengths = along_axis(cast(c[1], DType::int64), batch, c[0].rank());
  const Value sources = broadcast_to(select(steps < lengths, lengths - 1 - steps, steps), c[0].shape());
  return take(flattened(c[0]), offsets_of_elements(c[0].shape(), sources, time), 0);
}

Value write_to_cache(const OnnxCall& c) {
  const int axis = c.axis(-2);
  const int rank = c[0].rank();
  require(c[1].rank() == rank, "update ", c[1].shape(), " must have as many axes as the cache ",
          c[0].shape());
  Value places = along_axis(iota(c.graph, c[1].shape()[axis]), axis, rank);
  if (c.has(2)) places = places + along_axis(cast(c[2], DType::int64), 0, rank);
  if (c.choice("mode", {"linear", "circular"}) == "circular")
    places = call("_mod_scalar", {places}, {{"scalar", c[0].shape()[axis]}});
  const Value offsets = offsets_of_elements(c[0].shape(), broadcast_to(places, c[1].shape()), axis);
  return scatter_rows(c, flattened(c[0]), offsets, c[1]);
}

/// Of log-probabilities with the classes on axis 1.
Value likelihood_loss(const OnnxCall& c, const Value& scores) {
  require(scores.rank() >= 2, "the scores have shape ", scores.shape(), ", but need a batch and classes");
  const Value given = cast(c[1], DType::int64);
  const Value counts = c.has("ignore_index")
                           ? 1 - equal(given, static_cast<double>(c.integer("ignore_index")))
                           : call("ones_like", {given});
  const Value labels = masked(given, counts);
  const Value weights = c.has(2) ? masked(take(c[2], labels, 0), counts) : cast(counts, scores.dtype());
  const Value offsets = offsets_of_elements(scores.shape(), with_unit_axis(labels, 1), 1);
  const Value losses = masked(-take(flattened(scores), without_unit_axes(offsets, {1}), 0) * weights, counts);
  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? call("_np_sum", {losses})
                            : call("_np_sum", {losses}) / call("_np_sum", {weights});
}

const Family family([] {
  onnx("Gather", {.inputs = 2, .attributes = {"axis"}}, gather);
  onnx("GatherElements", {.inputs = 2, .attributes = {"axis"}}, [](const OnnxCall& c) {
    return take(flattened(c[0]), offsets_of_elements(c[0].shape(), c[1], c.axis(0)), 0);
  });
  onnx("GatherND", {.inputs = 2, .attributes = {"batch_dims"}}, gather_points);
  onnx("ScatterElements", {.inputs = 3, .attributes = {"axis", "reduction"}}, [](const OnnxCall& c) {
    return scatter_rows(c, flattened(c[0]), offsets_of_elements(c[0].shape(), c[1], c.axis(0)), c[2]);
  });
  onnx("ScatterND", {.inputs = 3, .attributes = {"reduction"}}, scatter_points);
  onnx("TensorScatter", {.inputs = 3, .attributes = {"axis", "mode"}}, write_to_cache);
  onnx("OneHot", {.inputs = 3, .reads = {1}, .attributes = {"axis"}, .gives = like_input<2>}, one_hot);
  onnx("ReverseSequence", {.inputs = 2, .attributes = {"batch_axis", "time_axis"}}, reverse_sequences);

  onnx("NonZero", {.gives = int64s, .reads_results = true},
       [](const OnnxCall& c) { return transpose(call("_npx_nonzero", c.in), {1, 0}); });
  onnx("Compress", {.inputs = 2, .attributes = {"axis"}, .reads_results = true}, compress);
  onnx("Unique", {.attributes = {"axis", "sorted"}, .gives = values_then_int64s, .reads_results = true},
       unique);

  onnx("NegativeLogLikelihoodLoss", {.inputs = 3, .attributes = {"ignore_index", "reduction"}},
       [](const OnnxCall& c) { return likelihood_loss(c, c[0]); });
  onnx("SoftmaxCrossEntropyLoss", {.inputs = 3, .attributes = {"ignore_index", "reduction"}},
       [](const OnnxCall& c) {
         const Value scores = call("log_softmax", {c[0]}, {{"axis", 1}});
         return Values{likelihood_loss(c, scores), scores};
       });
});

}  // namespace
}  // namespace mx
