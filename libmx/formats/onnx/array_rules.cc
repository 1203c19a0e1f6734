#include <cmath>

#include "mx/common/parse.h"
#include "rules.h"

/// \file
/// Rules for operators that rearrange, choose, make or reduce elements.

namespace mx::onnx_file {
namespace {

constexpr int64_t to_the_end = std::numeric_limits<int64_t>::max();

/// `named` may count from either end.
bool names_axis(const Dims& named, int axis, int rank) {
  return std::ranges::count(named, axis) + std::ranges::count(named, axis - rank) > 0;
}

Written reversed(const Written& x, const Dims& axes) {
  if (axes.empty()) return x;
  const Written back = integers(x, Dims(axes.size(), -1));
  return node("Slice", {x, back, integers(x, Dims(axes.size(), -to_the_end)), integers(x, axes), back});
}

// A backward slice that starts before the first entry is not empty in ONNX, so its axis is reversed instead.
Written slice_axes(const Layer& l) {
  const auto entries = [&](const char* key, int64_t otherwise, const Dims& mirrored) {
    Dims list;
    for (const std::string_view item : split_tuple(l.word(key))) {
      const bool is_mirrored = std::ranges::count(mirrored, std::ssize(list)) > 0;
      list.push_back(is_none(item) ? otherwise
                     : is_mirrored ? -1 - parse_integer(item)
                                   : parse_integer(item));
    }
    return list;
  };
  Dims steps = entries("step", 1, {});
  Dims backward;
  for (int axis = 0; axis < std::ssize(steps); ++axis) {
    if (steps[axis] < 0) backward.push_back(axis);
    steps[axis] = std::abs(std::max(steps[axis], -to_the_end));
  }
  const Dims begins = entries("begin", 0, backward);
  steps.resize(begins.size(), 1);
  // Without the axes, ONNX Runtime overlooks the steps, and drops a slice from the start to the end.
  return node("Slice", {reversed(l[0], backward), integers(l[0], begins),
                        integers(l[0], entries("end", to_the_end, backward)),
                        integers(l[0], other_axes(static_cast<int>(begins.size()))), integers(l[0], steps)});
}

Written slice_like(const Layer& l) {
  const Dims named = l.integers("axes");
  Dims axes;
  WrittenList ends;
  for (int axis = 0; axis < l[0].rank(); ++axis) {
    if (!named.empty() && !names_axis(named, axis, l[0].rank())) continue;
    axes.push_back(axis);
    ends.push_back(size_of_axis(l[1], axis));
  }
  return node("Slice", {l[0], integers(l[0], Dims(axes.size(), 0)), concat(ends, 0), integers(l[0], axes)});
}

Written crop(const Layer& l) {
  const auto plane = [](const Written& images) {
    return concat({size_of_axis(images, 2), size_of_axis(images, 3)}, 0);
  };
  const Written size = l.in.size() == 2 ? plane(l[1]) : integers(l[0], l.integers("h_w"));
  const Written first =
      l.flag("center_crop") ? (plane(l[0]) - size) / number(size, 2) : integers(size, l.integers("offset"));
  return node("Slice", {l[0], first, first + size, integers(size, {2, 3})});
}

WrittenList split_evenly(const Layer& l) {
  WrittenList parts =
      nodes("Split", l.in, {{"axis", l.integer("axis")}, {"num_outputs", l.out.size()}}, l.out.size());
  for (Written& part : parts)
    part = l.out[0].rank() < l[0].rank() ? node("Squeeze", {part, integers(part, l.integers("axis"))}) : part;
  return parts;
}

// To Reshape, a size of 0 means the old size, and ONNX Runtime drops an Expand from 1 to 0.
bool gives_nothing(const Layer& l) { return std::ranges::count(l.out[0].common_shape(), 0) > 0; }

Written as_result(const Layer& l, const Written& x) {
  return gives_nothing(l) ? l.filled(0) : node("Reshape", {x, l.shape_of(l.out[0], true)});
}

Written transpose(const Layer& l) {
  return node("Transpose", l.in, {{"perm", *l.op.permutation(l[0].rank())}});
}

Written tile(const Layer& l) {
  const Dims repeats = l.integers("reps");
  Written x = l[0];
  for (int rank = x.rank(); rank < l.out[0].rank(); ++rank) x = unsqueeze(x, {0});
  return node("Tile", {x, integers(x, join(Dims(l.out[0].rank() - repeats.size(), 1), repeats))});
}

Written repeat(const Layer& l) {
  const int axis = l.has("axis") ? normalize_axis(l.integer("axis"), l[0].rank()) : l[0].rank() - 1;
  const Shape copies = Shape(Dims(l[0].rank() + 1, 1)).with(axis + 1, l.integer("repeats"));
  return as_result(l, node("Expand", {unsqueeze(l[0], {axis + 1}), integers(l[0], copies)}));
}

Written pad(const Layer& l) {
  const Dims widths = l.integers("pad_width");
  Dims pads(widths.size());
  for (size_t index = 0; index < widths.size(); ++index)
    pads[(index % 2 * widths.size() / 2) + (index / 2)] = widths[index];
  return node("Pad", {l[0], integers(l[0], pads), number(l[0], l.scalar("constant_value"))},
              {{"mode", l.word("mode")}});
}

Written indices_into(const Written& array, int64_t axis, const Written& given, std::string_view mode) {
  if (mode == "raise") return cast(given, DType::int64);
  const Written size = size_of_axis(array, axis);
  return mode == "wrap" ? node("Mod", {cast(given, DType::int64), reshape(size, {})})
                        : clipped_indices(given, size - number(size, 1));
}

Written pick(const Layer& l) {
  const int64_t axis = l.integer("axis");
  const Written indices = indices_into(l[0], axis, l[1], l.word("mode"));
  return as_result(
      l, node("GatherElements", {l[0], l[1].rank() < l[0].rank() ? unsqueeze(indices, {axis}) : indices},
              {{"axis", axis}}));
}

Written gather_points(const Layer& l) {
  Dims order;
  for (int axis = 1; axis <= l[1].rank(); ++axis) order.push_back(axis % l[1].rank());
  const Written points =
      node("GatherND", {l[0], node("Transpose", {cast(l[1], DType::int64)}, {{"perm", order}})});
  return l[1].rank() == 1 ? as_result(l, points) : points;
}

/// Whether each position along `axis` of input 0 lies before its length, which broadcasts like the others.
Written is_within(const Layer& l, int axis, const Written& lengths) {
  const Written steps = reshape(positions_along(l[0], axis), join({-1}, Dims(l[0].rank() - 1 - axis, 1)));
  return node("Less", {steps, clipped_indices(lengths, size_of_axis(l[0], axis))});
}

Written mask_sequences(const Layer& l) {
  if (l.in.size() == 1) return l[0];
  const auto axis = static_cast<int>(l.integer("axis"));
  const Written lengths = reshape(l[1], Shape(Dims(l[0].rank(), 1)).with(1 - axis, -1));
  return node("Where", {is_within(l, axis, lengths), l[0], number(l[0], l.scalar("value"))});
}

Written softmax(const Layer& l) {
  const int axis = normalize_axis(l.integer("axis"), l[0].rank());
  const char* op = l.op.name() == "softmax" ? "Softmax" : "LogSoftmax";
  const Written x = l.has("temperature") ? l[0] / number(l[0], l.real("temperature")) : l[0];
  if (l.in.size() == 1) return node(op, {x}, {{"axis", axis}});
  const Written is_used = is_within(l, axis, l[1].rank() < l[0].rank() ? unsqueeze(l[1], {axis}) : l[1]);
  return node("Where",
              {is_used, node(op, {node("Where", {is_used, x, number(x, -HUGE_VAL)})}, {{"axis", axis}}),
               number(x, 0)});
}

Written softmax_of_examples(const Layer& l) {
  if (l.flag("multi_output")) return node("Softmax", {l[0]}, {{"axis", 1}});
  if (l.flag("preserve_shape") || l[0].rank() == 2) return node("Softmax", {l[0]});
  return as_result(l, node("Softmax", {node("Flatten", {l[0]})}));
}

Written reduce(const char* op, const Layer& l) {
  const Dims named = l.integers("axis");
  Dims axes;
  for (int axis = 0; axis < l[0].rank(); ++axis) {
    if (named.empty() || names_axis(named, axis, l[0].rank()) != l.flag("exclude")) axes.push_back(axis);
  }
  // Where no axis is left, MXNet has one of size one.
  const bool keeps = l.flag("keepdims");
  const Written result = node(op, {widened(cast(l[0], l.out[0].dtype)), integers(l[0], axes)},
                              {{"keepdims", keeps}, {"noop_with_empty_axes", 1}});
  return !keeps && std::ssize(axes) == l[0].rank() ? as_result(l, result) : result;
}

Written position_of_extreme(const Layer& l) {
  const char* op = l.op.name().ends_with("max") ? "ArgMax" : "ArgMin";
  if (!l.has("axis")) return as_result(l, node(op, {reshape(l[0], {-1})}));
  return node(op, l.in, {{"axis", l.integer("axis")}, {"keepdims", l.out[0].rank() == l[0].rank()}});
}

WrittenList rank_elements(const Layer& l) {
  require(l.has("axis") && l.word("ret_typ") != "mask", "it needs an axis, and cannot give a mask");
  const int64_t axis = l.integer("axis");
  const Written count =
      l.has("k") && l.integer("k") > 0 ? integers(l[0], {l.integer("k")}) : size_of_axis(l[0], axis);
  const WrittenList both =
      nodes("TopK", {l[0], count}, {{"axis", axis}, {"largest", !l.flag("is_ascend")}}, 2);
  return l.op.name() == "argsort" || l.word("ret_typ") == "indices" ? WrittenList{both[1]} : both;
}

Written count_along(const Layer& l) {
  const Written places =
      l.has("axis") ? positions_along(l[0], l.integer("axis")) : positions_along(reshape(l[0], {-1}), 0);
  const DType dtype = is_floating(l.out[0].dtype) ? DType::float64 : DType::int64;
  const Written steps = cast(places / number(places, l.scalar("repeat")), dtype);
  const Written values = (steps * number(steps, l.scalar("step"))) + number(steps, l.scalar("start"));
  return l.has("axis") ? values : as_result(l, values);
}

}  // namespace

void add_array_rules(Rules& rules) {
  rules.add({"Reshape", "_npx_reshape", "_np_reshape", "reshape_like", "_internal_reshape", "squeeze"},
            [](const Layer& l) {
              return l.word("order") == "F" ? WrittenList() : WrittenList{as_result(l, l[0])};
            });
  rules.add({"Flatten"}, [](const Layer& l) { return node("Flatten", l.in); });
  rules.add({"expand_dims"}, [](const Layer& l) { return unsqueeze(l[0], l.integers("axis")); });
  rules.add({"transpose"}, transpose);
  rules.add({"slice"}, slice_axes);
  rules.add({"slice_axis"}, [](const Layer& l) {
    return slice(l[0], l.integer("axis"), l.integer("begin"), l.has("end") ? l.integer("end") : to_the_end);
  });
  rules.add({"slice_like"}, slice_like);
  rules.add({"Crop"}, crop);
  rules.add({"reverse"}, [](const Layer& l) { return reversed(l[0], l.integers("axis")); });
  rules.add({"SliceChannel"}, split_evenly);
  rules.add({"Concat", "_rnn_param_concat"}, [](const Layer& l) { return concat(l.in, l.integer("dim")); });
  rules.add({"stack"}, [](const Layer& l) {
    WrittenList parts;
    for (const Written& part : l.in) parts.push_back(unsqueeze(part, l.integers("axis")));
    return concat(parts, l.integer("axis"));
  });
  rules.add({"tile"}, tile);
  rules.add({"repeat"}, repeat);
  rules.add({"Pad"}, pad);
  rules.add({"broadcast_axis", "broadcast_to", "broadcast_like", "_internal_broadcast"}, [](const Layer& l) {
    if (gives_nothing(l)) return l.filled(0);
    // An axis that is not broadcast needs no size.
    Written target = l.out[0];
    for (int axis = -l[0].rank(); axis < 0; ++axis) {
      if (l[0].sizes(axis) != l.out[0].sizes(axis)) continue;
      for (Shape& shape : target.shapes) shape[shape.axis(axis)] = 1;
    }
    return node("Expand", {l[0], l.shape_of(target)});
  });
  rules.add({"depth_to_space"}, [](const Layer& l) {
    return node("DepthToSpace", l.in, {{"blocksize", l.integer("block_size")}});
  });
  rules.add({"space_to_depth"}, [](const Layer& l) {
    return node("SpaceToDepth", l.in, {{"blocksize", l.integer("block_size")}});
  });

  rules.add({"Embedding"},
            [](const Layer& l) { return node("Gather", {l[1], indices_into(l[1], 0, l[0], "clip")}); });
  rules.add({"take"}, [](const Layer& l) {
    return node("Gather", {l[0], indices_into(l[0], l.integer("axis"), l[1], l.word("mode"))},
                {{"axis", l.integer("axis")}});
  });
  rules.add({"pick"}, pick);
  rules.add({"gather_nd"}, gather_points);
  rules.add({"SequenceMask"}, mask_sequences);

  rules.add({"shape_array"}, [](const Layer& l) { return node("Shape", l.in); });
  rules.add({"_zeros", "zeros_like"}, [](const Layer& l) { return l.filled(0); });
  rules.add({"_ones", "ones_like"}, [](const Layer& l) { return l.filled(1); });
  rules.add({"_full", "_internal_full"}, [](const Layer& l) { return l.filled(l.scalar("value")); });
  rules.add({"_contrib_arange_like"}, count_along);

  rules.add_for_floats({"softmax", "log_softmax"}, softmax);
  rules.add_for_floats({"SoftmaxOutput"}, softmax_of_examples);
  for (const auto& [ours, theirs] : std::map<std::string, const char*>{{"sum", "ReduceSum"},
                                                                       {"mean", "ReduceMean"},
                                                                       {"prod", "ReduceProd"},
                                                                       {"max", "ReduceMax"},
                                                                       {"min", "ReduceMin"}})
    rules.add({ours.c_str()}, [op = theirs](const Layer& l) { return reduce(op, l); });
  rules.add({"norm"},
            [](const Layer& l) { return reduce(l.integer("ord") == 1 ? "ReduceL1" : "ReduceL2", l); });
  rules.add_for_numbers({"argmax", "argmin", "_npi_argmax", "_npi_argmin"}, position_of_extreme);
  rules.add_for_numbers({"topk", "sort", "argsort"}, rank_elements);
}

}  // namespace mx::onnx_file
