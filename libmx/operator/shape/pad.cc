#include "mx/common/parallel.h"
#include "mx/graph/scalar.h"
#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"
#include "mx/operator/window.h"

namespace mx {
namespace {

struct PadSettings {
  enum class Mode : uint8_t { constant, edge, reflect };

  Mode mode = Mode::constant;
  Dims pad_width;
  Scalar constant_value;

  void fields(Fields& f) {
    f.choice("mode", mode, {"constant", "edge", "reflect"},
             "Pad with `constant_value`, with the nearest entry, or with the mirror image about that entry.")
        .required();
    f("pad_width", pad_width, "Entries to add before and after the first axis, then the second, and so on.")
        .required()
        .at_least(0)
        .at_most(0x1p60);
    f("constant_value", constant_value, "The value that mode 'constant' pads with.");
  }

  int64_t before(size_t axis) const { return pad_width[2 * axis]; }
  int64_t after(size_t axis) const { return pad_width[(2 * axis) + 1]; }

  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    require(pad_width.size() == 2 * input.size(), "pad_width ", pad_width,
            " must have two entries for each axis of data ", input);
    Shape result = input;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int64_t widest = std::max(before(axis), after(axis));
      if (input[axis] == unknown_size || widest == 0) continue;
      require(mode != Mode::edge || input[axis] > 0, "axis ", axis, " of data ", input,
              " has no edge to repeat");
      require(mode != Mode::reflect || widest < input[axis], "cannot reflect ", widest, " entries on axis ",
              axis, " of data ", input, "; the width must be less than the size");
      result[axis] += before(axis) + after(axis);
    }
    io.set_output(0, result);
  }
};

struct Pad : PadSettings {
  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    if (mode != Mode::constant) return call("_internal_pad_borders", {x}, c.attributes);
    const Shape& padded = c.out_types[0].shape;
    Window inside(padded);
    for (int axis = 0; axis < x.rank(); ++axis) inside.narrow(axis, {before(axis), x.shape()[axis]});
    return constant_value.real() == 0
               ? inside.embed(x)
               : inside.assign(filled_like(x, padded, constant_value, "constant_value"), x);
  }
};

/// The modes `edge` and `reflect` in one pass. The expansion is there to be differentiated.
struct PadBorders : PadSettings {
  void copy_border(const Strided& padded, int axis, int64_t first, int64_t width, int64_t edge,
                   int64_t mirrored) const {
    const bool reflects = mode == Mode::reflect;
    copy_strided(padded.sliced(axis, reflects ? mirrored : edge, width, reflects ? -1 : 0),
                 padded.sliced(axis, first, width));
  }

  void pad(const Strided& data, const Strided& result) const {
    const auto inside_before = [&](int end_axis) {
      Strided part = result;
      for (int axis = 0; axis < end_axis; ++axis) part = part.sliced(axis, before(axis), data.shape[axis]);
      return part;
    };
    copy_strided(data, inside_before(data.shape.rank()));
    for (int axis = data.shape.rank() - 1; axis >= 0; --axis) {
      const Strided part = inside_before(axis);
      const int64_t end = before(axis) + data.shape[axis];
      if (before(axis) > 0) copy_border(part, axis, 0, before(axis), before(axis), 2 * before(axis));
      if (after(axis) > 0) copy_border(part, axis, end, after(axis), end - 1, end - 2);
    }
  }

  // A few images at a time, so that their borders are made while they are in the cache.
  void run(const KernelCall& call) const {
    Shape from = call.in[0].shape;
    Shape to = call.out[0].shape;
    if (to.elements() == 0) return;
    if (to.empty() || from[0] != to[0]) return pad(call.in[0], call.out[0]);
    for (int axis = 1; axis < to.rank() && from[axis] == to[axis]; ++axis) {
      from[0] = to[0] *= to[axis];
      from[axis] = to[axis] = 1;
    }
    const Strided data = call.in[0].reshaped(from);
    const Strided result = call.out[0].reshaped(to);
    const int64_t image = to.elements() / to[0];
    const int64_t most = ceil_div(1 << 15, image);
    parallel_each(ceil_div(to[0], most), most * image, [&](int64_t slab) {
      const int64_t count = std::min(most, to[0] - (slab * most));
      pad(data.sliced(0, slab * most, count), result.sliced(0, slab * most, count));
    });
  }

  /// `width` entries beside the entry `edge`. A reflection runs backwards from `mirrored`.
  Value border(const Value& x, int axis, int64_t width, int64_t edge, int64_t mirrored) const {
    if (mode == Mode::reflect) return Window(x.shape()).narrow(axis, {mirrored, width, -1}).take(x);
    return broadcast_to(slice_axis(x, axis, edge, edge + 1), x.shape().with(axis, width));
  }

  Value with_borders(const Value& x, int axis) const {
    const int64_t last = x.shape()[axis] - 1;
    Values parts;
    if (before(axis) > 0) parts.push_back(border(x, axis, before(axis), 0, before(axis)));
    parts.push_back(x);
    if (after(axis) > 0) parts.push_back(border(x, axis, after(axis), last, last - 1));
    return concat(parts, axis);
  }

  Value expand(const Call& c) const {
    Value x = c.in[0];
    for (int axis = x.rank() - 1; axis >= 0; --axis) x = with_borders(x, axis);
    return x;
  }
};

const Family family([] {
  declare<Pad>("Pad", "Adds entries at both ends of each axis.").aliases({"pad"});
  declare<PadBorders>("_internal_pad_borders", "The same, with entries of the data.")
      .yields(Yield::moved_values);
});

}  // namespace
}  // namespace mx
