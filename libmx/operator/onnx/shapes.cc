#include <numeric>

#include "declare_onnx.h"
#include "mx/operator/window.h"

/// \file
/// Operators that tell sizes, or rearrange elements by them.

namespace mx {
namespace {

Shape as_shape(const Dims& sizes) {
  require(sizes.size() <= max_rank && std::ranges::none_of(sizes, [](int64_t size) { return size < 0; }),
          sizes, " is no shape");
  return sizes;
}

Value sizes_of(const OnnxCall& c) {
  const Shape& shape = c[0].shape();
  const Range axes = Range::of_slice(c.integer("start", 0), c.integer("end", shape.rank()), 1, shape.rank());
  const auto first = static_cast<int>(axes.begin);
  return constant(c.graph,
                  axes.count == 0 ? Shape() : shape.part(first, first + static_cast<int>(axes.count)));
}

Value reshape_as_told(const OnnxCall& c) {
  const Shape& old = c[0].shape();
  const Dims told = c.read_integers(1);
  Dims sizes = told;
  for (int axis = 0; axis < std::ssize(sizes) && !c.flag("allowzero"); ++axis) {
    if (sizes[axis] == 0) sizes[axis] = old[old.axis(axis)];
  }
  if (auto* const open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    const int64_t others = as_shape(sizes).elements();
    if (others > 0) *open = old.elements() / others;
  }
  require(as_shape(sizes).elements() == old.elements(), "data of shape ", old, " cannot get shape ", told);
  return reshape(c[0], sizes);
}

Value as_matrix(const OnnxCall& c) {
  const int rank = c[0].rank();
  const int axis = c.integer("axis", 1) == rank ? rank : c.axis(1);
  if (axis == 1 && rank > 1) return call("Flatten", c.in);
  return reshape(c[0], {c[0].shape().product(0, axis), c[0].shape().product(axis, rank)});
}

Value squeeze(const OnnxCall& c) {
  Dims axes = distinct_axes(c.read_integers(1), c[0].rank());
  for (int axis = 0; axis < c[0].rank() && !c.has(1); ++axis) {
    if (c[0].shape()[axis] == 1) axes.push_back(axis);
  }
  return without_unit_axes(c[0], axes);
}

Value unsqueeze(const OnnxCall& c) {
  const Dims told = c.read_integers(1);
  require(told.size() <= max_rank, "an array may have ", max_rank, " axes");
  Dims axes = distinct_axes(told, c[0].rank() + static_cast<int>(told.size()));
  std::ranges::sort(axes);
  Value result = c[0];
  for (const int64_t axis : axes) result = with_unit_axis(result, static_cast<int>(axis));
  return result;
}

Value permute(const OnnxCall& c) {
  Dims reversed = other_axes(c[0].rank());
  std::ranges::reverse(reversed);
  const Dims order = distinct_axes(c.integers("perm", reversed), c[0].rank());
  require(order.size() == reversed.size(), "perm ", order, " must name all ", reversed.size(), " axes");
  return transpose(c[0], order);
}

// Exporters start a list with an empty vector, whatever the rank of what follows.
Value concatenate(const OnnxCall& c) {
  Values parts = c.in;
  int rank = c[0].rank();
  for (const Value& part : parts) rank = std::max(rank, part.rank());
  std::erase_if(parts, [&](const Value& part) { return part.rank() < rank && part.shape().elements() == 0; });
  return concat(parts, normalize_axis(c.integer("axis"), rank));
}

Values split(const OnnxCall& c) {
  const int axis = c.axis(0);
  const int64_t size = c[0].shape()[axis];
  Dims sizes = c.read_integers(1);
  for (int64_t left = size; !c.has(1) && std::ssize(sizes) < c.output_count; left -= sizes.back())
    sizes.push_back(std::min(left, ceil_div(size, c.output_count)));
  require(std::ssize(sizes) == c.output_count && std::reduce(sizes.begin(), sizes.end()) == size,
          "cannot split ", size, " entries into ", c.output_count, " parts of sizes ", sizes);
  Values parts;
  int64_t begin = 0;
  for (const int64_t count : sizes) {
    require(count >= 0 && count <= size, "a part cannot have size ", count);
    parts.push_back(slice_axis(c[0], axis, begin, begin + count));
    begin += count;
  }
  return parts;
}

/// The axes that input `position` names, or else the first `count`.
Dims named_axes(const OnnxCall& c, int position, size_t count) {
  const Dims axes = distinct_axes(
      c.has(position) ? c.read_integers(position) : other_axes(static_cast<int>(count)), c[0].rank());
  require(axes.size() == count, "it names ", axes.size(), " axes, but has values for ", count);
  return axes;
}

Value slice(const OnnxCall& c) {
  const Dims starts = c.read_integers(1);
  const Dims ends = c.read_integers(2);
  const Dims steps = c.has(4) ? c.read_integers(4) : Dims(starts.size(), 1);
  const Dims axes = named_axes(c, 3, starts.size());
  require(ends.size() == starts.size() && steps.size() == starts.size(), "starts ", starts, ", ends ", ends,
          " and steps ", steps, " must have one length");
  Window window(c[0].shape());
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t size = window.whole[axes[index]];
    // Unlike in Python, a backward slice that starts before the first entry starts at it.
    window.narrow(static_cast<int>(axes[index]),
                  Range::of_slice(std::max(starts[index], -size), ends[index], steps[index], size));
  }
  return window.take(c[0]);
}

// Reflections and repeats may be wider than the axis.
Value pad_by_indices(const Value& x, int axis, int64_t before, int64_t after, std::string_view mode) {
  const int64_t size = x.shape()[axis];
  const Value places = iota(x.graph(), before + size + after) - static_cast<double>(before);
  if (mode != "reflect" || size == 1) return take(x, places, axis, mode == "wrap" ? "wrap" : "clip");
  const auto last = static_cast<double>(size - 1);
  return take(x, last - call("abs", {call("_mod_scalar", {places}, {{"scalar", 2 * last}}) - last}), axis);
}

Value pad(const OnnxCall& c) {
  const Dims widths = c.read_integers(1);
  require(widths.size() % 2 == 0, "pads ", widths, " must have two entries for each axis");
  const Dims axes = named_axes(c, 3, widths.size() / 2);
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  Value x = c[0];
  Window inside(x.shape());
  for (size_t index = 0; index < axes.size(); ++index) {
    const auto axis = static_cast<int>(axes[index]);
    const int64_t size = x.shape()[axis];
    const auto [before, after] = std::pair(widths[index], widths[axes.size() + index]);
    require(std::min(before, after) >= -size && std::max(before, after) < int64_t{1} << 40, "pads ", widths,
            " do not fit data of shape ", c[0].shape());
    x = slice_axis(x, axis, std::max<int64_t>(-before, 0), size + std::min<int64_t>(after, 0));
    const auto [first, more] = std::pair(std::max<int64_t>(before, 0), std::max<int64_t>(after, 0));
    inside.whole[axis] = size + before + after;
    inside.begin[axis] = first;
    inside.count[axis] = x.shape()[axis];
    if (mode != "constant" && first + more > 0) x = pad_by_indices(x, axis, first, more, mode);
  }
  if (mode != "constant") return x;
  if (!c.has(2) || c.known_number(2) == 0) return inside.embed(x);
  return inside.assign(broadcast_to(reshape(cast(c[2], x.dtype()), {}), inside.whole), x);
}

Value move_blocks(const OnnxCall& c, bool to_space) {
  const int64_t block = c.integer("blocksize");
  const Shape& shape = c[0].shape();
  require(shape.rank() == 4 && block > 0, "it needs 4 axes and a positive blocksize, not ", shape, " and ",
          block);
  const int64_t area = checked_product(block, block);
  const Shape spread = to_space ? Shape{shape[0], shape[1] / area, shape[2], block, shape[3], block}
                                : Shape{shape[0], shape[1], shape[2] / block, block, shape[3] / block, block};
  const Dims to_depth =
      c.choice("mode", {"DCR", "CRD"}) == "DCR" ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4};
  if (!to_space)
    return reshape(transpose(reshape(c[0], spread), to_depth),
                   {shape[0], spread[1] * area, spread[2], spread[4]});
  return reshape(transpose(reshape(c[0], spread.permuted(to_depth)), inverse_order(to_depth)),
                 {shape[0], spread[1], spread.product(2, 4), spread.product(4, 6)});
}

Value range(const OnnxCall& c) {
  const double count = std::ceil((c.read_real(1) - c.read_real(0)) / c.read_real(2));
  const double largest = std::max(std::abs(c.read_real(0)), std::abs(c.read_real(1)));
  require(is_floating(c[0].dtype()) || largest < 0x1p53, "the ends of a range must be below 2^53");
  require(count < 0x1p62, "a range from ", c.read_real(0), " to ", c.read_real(1), " by ", c.read_real(2),
          " has no end");
  const Value steps = iota(c.graph, static_cast<int64_t>(std::max(count, 0.0)));
  return reshape(c[0], {}) + (cast(steps, c[0].dtype()) * reshape(c[2], {}));
}

/// For each element of a matrix, its column less its row.
Value diagonal_numbers(const Value& x) {
  require(x.rank() >= 2, "the input has shape ", x.shape(), ", but must have at least 2 axes");
  return iota(x.graph(), x.shape().back()) - with_unit_axis(iota(x.graph(), x.shape()[x.rank() - 2]), 1);
}

Value triangle(const OnnxCall& c) {
  const Value diagonals = diagonal_numbers(c[0]);
  const Value limit = c.has(1) ? cast(c[1], DType::int64) : scalar_like(diagonals, 0);
  return masked(c[0], c.flag("upper", true) ? diagonals >= limit : diagonals <= limit);
}

const Family family([] {
  onnx("Shape", {.attributes = {"start", "end"}, .gives = int64s, .reads_only_sizes = true}, sizes_of);
  onnx("Size", {.gives = int64s, .reads_only_sizes = true},
       [](const OnnxCall& c) { return reshape(constant(c.graph, Dims{c[0].shape().elements()}), {}); });
  onnx("Reshape", {.reads = {1}, .attributes = {"allowzero"}}, reshape_as_told);
  onnx("Flatten", {.attributes = {"axis"}}, as_matrix);
  onnx("Squeeze", {.reads = {1}}, squeeze);
  onnx("Unsqueeze", {.reads = {1}}, unsqueeze);
  onnx("Transpose", {.attributes = {"perm"}}, permute);
  onnx("Concat", {.inputs = OnnxSignature::any_number, .attributes = {"axis"}}, concatenate);
  onnx("Split", {.reads = {1}, .attributes = {"axis", "num_outputs"}}, split);
  onnx("Slice", {.reads = {1, 2, 3, 4}}, slice);
  onnx("Pad", {.reads = {1, 3}, .attributes = {"mode"}}, pad);
  onnx("Expand", {.reads = {1}}, [](const OnnxCall& c) {
    return broadcast_to(c[0], broadcast_shapes(c[0].shape(), as_shape(c.read_integers(1))));
  });
  onnx("Tile", {.reads = {1}},
       [](const OnnxCall& c) { return call("tile", {c[0]}, {{"reps", c.read_integers(1)}}); });
  onnx("DepthToSpace", {.attributes = {"blocksize", "mode"}},
       [](const OnnxCall& c) { return move_blocks(c, true); });
  onnx("SpaceToDepth", {.attributes = {"blocksize", "mode"}},
       [](const OnnxCall& c) { return move_blocks(c, false); });
  onnx("Range", {.reads = {0, 1, 2}, .attributes = {"stash_type"}}, range);
  onnx("Trilu", {.inputs = 2, .attributes = {"upper"}}, triangle);
  onnx("EyeLike",
       {.attributes = {"dtype", "k"}, .gives = [](const OnnxDTypes& t) { return t.dtype("dtype", t[0]); }},
       [](const OnnxCall& c) {
         return equal(diagonal_numbers(c[0]), static_cast<double>(c.integer("k", 0)));
       });
});

}  // namespace
}  // namespace mx
