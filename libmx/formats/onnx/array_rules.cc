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

Written slice_axes(const Layer& l) {
  const auto bounds = [&](const char* key, const Dims& steps, int64_t forwards, int64_t backwards) {
    Dims list;
    for (const std::string_view item : split_tuple(l.word(key)))
      list.push_back(!is_none(item)                            ? parse_integer(item)
                     : steps.empty() || steps[list.size()] > 0 ? forwards
                                                               : backwards);
    return list;
  };
  const Dims steps = bounds("step", {}, 1, 1);
  return node("Slice", {l[0],
                        integers(l[0], bounds("begin", steps, 0, -1)),
                        integers(l[0], bounds("end", steps, to_the_end, -to_the_end)),
                        {},
                        integers(l[0], steps)});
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

Written reverse(const Layer& l) {
  const Dims axes = l.integers("axis");
  const Written back = integers(l[0], Dims(axes.size(), -1));
  return node("Slice",
              {l[0], back, integers(back, Dims(axes.size(), -to_the_end)), integers(back, axes), back});
}

WrittenList split_evenly(const Layer& l) {
  WrittenList parts =
      nodes("Split", l.in, {{"axis", l.integer("axis")}, {"num_outputs", l.out.size()}}, l.out.size());
  for (Written& part : parts)
    part = l.out[0].rank() < l[0].rank() ? node("Squeeze", {part, integers(part, l.integers("axis"))}) : part;
  return parts;
}

Written as_result(const Layer& l, const Written& x) {
  return node("Reshape", {x, l.shape_of(l.out[0], true)});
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
  return node("Pad", {l[0], integers(l[0], pads), number(l[0], l.real("constant_value"))},
              {{"mode", l.word("mode")}});
}

Written indices_into(const Written& array, int64_t axis, const Written& given, std::string_view mode) {
  Written indices = cast(given, DType::int64);
  if (mode == "raise") return indices;
  const Written size = reshape(size_of_axis(array, axis), {});
  return mode == "wrap" ? node("Mod", {indices, size})
                        : node("Clip", {indices, number(size, 0), size - number(size, 1)});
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
  return node("Less", {steps, cast(lengths, DType::int64)});
}

Written mask_sequences(const Layer& l) {
  if (l.in.size() == 1) return l[0];
  const auto axis = static_cast<int>(l.integer("axis"));
  const Written lengths = reshape(l[1], Shape(Dims(l[0].rank(), 1)).with(1 - axis, -1));
  return node("Where", {is_within(l, axis, lengths), l[0], number(l[0], l.real("value"))});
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
  if (l.flag("multi_output") || l.word("mode") == "channel") return node("Softmax", {l[0]}, {{"axis", 1}});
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
  const Written result = node(op, {cast(l[0], l.out[0].dtype), integers(l[0], axes)},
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
  require(l.has("axis") && l.integer("repeat") == 1, "it needs an axis, and cannot repeat");
  const Written steps = cast(positions_along(l[0], l.integer("axis")), l.out[0].dtype);
  return (steps * number(steps, l.real("step"))) + number(steps, l.real("start"));
}

}  // namespace

void add_array_rules(Rules& rules) {
  rules.add({"Reshape", "_npx_reshape", "_np_reshape", "reshape_like", "_internal_reshape", "squeeze"},
            [](const Layer& l) { return as_result(l, l[0]); });
  rules.add({"Flatten"}, [](const Layer& l) { return node("Flatten", l.in); });
  rules.add({"expand_dims"}, [](const Layer& l) { return unsqueeze(l[0], l.integers("axis")); });
  rules.add({"transpose"}, transpose);
  rules.add({"slice"}, slice_axes);
  rules.add({"slice_axis"}, [](const Layer& l) {
    return slice(l[0], l.integer("axis"), l.integer("begin"), l.has("end") ? l.integer("end") : to_the_end);
  });
  rules.add({"slice_like"}, slice_like);
  rules.add({"Crop"}, crop);
  rules.add({"reverse"}, reverse);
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
  rules.add({"_full", "_internal_full"}, [](const Layer& l) { return l.filled(l.real("value")); });
  rules.add({"_contrib_arange_like"}, count_along);

  rules.add({"softmax", "log_softmax"}, softmax);
  rules.add({"SoftmaxOutput", "SoftmaxActivation"}, softmax_of_examples);
  for (const auto& [ours, theirs] : std::map<std::string, const char*>{{"sum", "ReduceSum"},
                                                                       {"mean", "ReduceMean"},
                                                                       {"prod", "ReduceProd"},
                                                                       {"max", "ReduceMax"},
                                                                       {"min", "ReduceMin"}})
    rules.add({ours.c_str()}, [op = theirs](const Layer& l) { return reduce(op, l); });
  rules.add({"norm"},
            [](const Layer& l) { return reduce(l.integer("ord") == 1 ? "ReduceL1" : "ReduceL2", l); });
  rules.add({"argmax", "argmin", "_npi_argmax", "_npi_argmin"}, position_of_extreme);
  rules.add({"topk", "sort", "argsort"}, rank_elements);
}

}  // namespace mx::onnx_file
