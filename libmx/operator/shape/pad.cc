#include "mx/operator/declare.h"
#include "mx/operator/window.h"
#include "scalar.h"

namespace mx {
namespace {

struct Pad {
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
    if (mode != Mode::constant) {
      for (int axis = x.rank() - 1; axis >= 0; --axis) x = with_borders(x, axis);
      return x;
    }
    const Shape& padded = c.out_types[0].shape;
    Window inside(padded);
    for (int axis = 0; axis < x.rank(); ++axis) inside.narrow(axis, {before(axis), x.shape()[axis]});
    return constant_value.real() == 0
               ? inside.embed(x)
               : inside.assign(filled_like(x, padded, constant_value, "constant_value"), x);
  }
};

const Family family([] { declare<Pad>("Pad", "Adds entries at both ends of each axis.").aliases({"pad"}); });

}  // namespace
}  // namespace mx
