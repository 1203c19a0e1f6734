#include "vocabulary.h"

#include "mx/common/error_kind.h"
#include "mx/graph/graph.h"
#include "mx/graph/registry.h"

namespace mx {

Dims distinct_axes(const Dims& named, int rank) {
  Dims axes;
  for (const int64_t axis : named) {
    require(std::ranges::count(axes, normalize_axis(axis, rank)) == 0, value_error, named,
            " names an axis twice");
    axes.push_back(normalize_axis(axis, rank));
  }
  return axes;
}

// These four read no sizes, so that a graph with them is compiled once for all.
Value flattened(const Value& x) { return x.rank() == 1 ? x : call("Reshape", {x}, {{"shape", Dims{-1}}}); }

Value with_unit_axis(const Value& x, int axis) { return call("expand_dims", {x}, {{"axis", axis}}); }

Value without_unit_axes(const Value& x, const Dims& axes) {
  if (axes.empty()) return x;
  // `squeeze` would leave one axis.
  if (std::ssize(axes) == x.rank()) return call("_internal_reshape", {x}, {{"shape", Dims()}});
  return call("squeeze", {x}, {{"axis", axes}});
}

Value with_rank(Value x, int rank) {
  while (x.rank() < rank) x = with_unit_axis(x, 0);
  return x;
}

Value move_axes(const Value& x, const Dims& from, const Dims& to) {
  require(from.size() == to.size(), "source ", from, " and destination ", to, " must have one length");
  const Dims moved = distinct_axes(from, x.rank());
  const Dims places = distinct_axes(to, x.rank());
  const Shape sources = join(moved, other_axes(x.rank(), moved));
  return transpose(x, sources.permuted(inverse_order(join(places, other_axes(x.rank(), places)))));
}

Value flip(const Value& x, const Dims& axes) {
  return axes.empty() ? x : call("reverse", {x}, {{"axis", distinct_axes(axes, x.rank())}});
}

Value entry_at(const Value& x, int axis, int64_t index) {
  return without_unit_axes(slice_axis(x, axis, index, index + 1), {axis});
}

Value reduced_by(const char* name, const Value& x, const Dims& axes) {
  return call(name, {x}, {{"axis", axes}, {"keepdims", true}});
}

Value take(const Value& x, const Value& indices, int axis, const char* mode) {
  return call("take", {x, indices}, {{"axis", axis}, {"mode", mode}});
}

Value within(const Value& indices, int64_t size) {
  const Value offsets = call("_internal_offsets", {with_unit_axis(indices, 0)}, {{"shape", Dims{size}}});
  return indices.rank() == 0 ? reshape(offsets, {}) : offsets;
}

Value argsort(const Value& vector) { return call("argsort", {vector}, {{"dtype", DType::int64}}); }

// A step whose result nothing reads would be dropped.
Value checked(const Value& x, const Value& condition, std::string_view message) {
  return masked(x, call("_npx_constraint_check", {condition}, {{"msg", message}}));
}

DType total_dtype(DTypes inputs) {
  return inputs[0] != DType::unknown && size_of(inputs[0]) == 1 ? DType::int64 : inputs[0];
}

DType dtype_of_number(const Scalar& number, DType dtype) {
  if (dtype == DType::unknown || is_floating(dtype)) return dtype;
  if (!number.integer()) return DType::float64;
  return dtype == DType::boolean ? DType::int64 : dtype;
}

Value constant(Graph& graph, const Scalar& number, DType dtype) {
  number.require_fit(dtype, "the number");
  return create(graph, "_internal_full", {{"dtype", dtype}, {"value", number}});
}

Value create(Graph& graph, std::string_view name, Attributes attributes) {
  return graph.apply(Registry::get().at(name).create(std::move(attributes)), {})[0];
}

}  // namespace mx
