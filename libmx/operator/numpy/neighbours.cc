#include "mx/common/parse.h"
#include "mx/operator/gather.h"
#include "vocabulary.h"

/// \file
/// NumPy's operators that look at the neighbours of an entry: padding and differences.

namespace mx {
namespace {

struct PadArray {
  enum class Mode : uint8_t { constant, edge, reflect, symmetric, maximum, minimum };

  std::string spelled_widths;
  Mode mode = Mode::constant;
  Scalar constant_value;
  std::string reflect_type = "even";
  Dims widths;

  void fields(Fields& f) {
    f("pad_width", spelled_widths,
      "Entries to add before and after each axis; or a pair, or a number, for all.")
        .described_as("tuple of <Shape(tuple)>")
        .required();
    f.choice("mode", mode, {"constant", "edge", "reflect", "symmetric", "maximum", "minimum"},
             "What the new entries hold, as in NumPy.");
    f("constant_value", constant_value, "The value that mode 'constant' pads with.");
    f("reflect_type", reflect_type, "Only 'even' is supported.");
  }

  void validate() {
    require(reflect_type == "even", "reflect_type must be 'even', not '", reflect_type, "'");
    // The pairs are read as one list.
    std::string numbers = spelled_widths;
    std::erase_if(numbers,
                  [](char letter) { return std::string_view("()[] ").find(letter) != std::string::npos; });
    for (const std::string_view number : split_tuple(numbers = text("(", numbers, ")"))) {
      if (!number.empty()) widths.push_back(parse_integer(number));
    }
    // In ((1,), (2,)), each number is for both ends of one axis.
    const auto tuples = std::ranges::count(spelled_widths, '(') + std::ranges::count(spelled_widths, '[');
    if (tuples > 2 && tuples - 1 == std::ssize(widths)) {
      for (const int64_t width : std::exchange(widths, {})) widths = join(widths, {width, width});
    }
    require(std::ranges::all_of(widths, [](int64_t width) { return width >= 0 && width < int64_t{1} << 60; }),
            "pad_width ", spelled_widths, " has a width that is negative, or too large");
  }

  Value padded_along(const Value& x, int axis, int64_t before, int64_t after) const {
    const int64_t size = x.shape()[axis];
    if (before + after == 0) return x;
    require(size > 0, "axis ", axis, " of data ", x.shape(), " is empty, so only a constant can pad it");
    if (mode == Mode::maximum || mode == Mode::minimum) {
      const Value extreme = reduced_by(mode == Mode::maximum ? "max" : "min", x, {axis});
      const auto border = [&](int64_t width) { return broadcast_to(extreme, x.shape().with(axis, width)); };
      return concat({border(before), x, border(after)}, axis);
    }
    const Value places = iota(x.graph(), before + size + after) - static_cast<double>(before);
    if (mode == Mode::edge || size == 1) return take(x, places, axis, "clip");
    const int64_t period = mode == Mode::reflect ? 2 * (size - 1) : 2 * size;
    const Value phase = call("_mod_scalar", {places}, {{"scalar", period}});
    const Value mirrored = static_cast<double>(mode == Mode::reflect ? period : period - 1) - phase;
    return take(x, call("broadcast_minimum", {phase, mirrored}), axis);
  }

  Value expand(const Call& c) const {
    Value x = c.in[0];
    const size_t count = 2 * static_cast<size_t>(x.rank());
    require(widths.size() == count || widths.size() == 1 || widths.size() == 2, "pad_width ", spelled_widths,
            " must have a pair for each axis of data ", x.shape(), ", or one pair or number for all");
    Dims all;
    for (size_t index = 0; index < count; ++index) all.push_back(widths[index % widths.size()]);
    if (mode == Mode::constant)
      return call("Pad", {x}, {{"mode", "constant"}, {"pad_width", all}, {"constant_value", constant_value}});
    for (size_t side = 0; side < count; side += 2)
      x = padded_along(x, static_cast<int>(side / 2), all[side], all[side + 1]);
    return x;
  }
};

Value differences(const Value& x, int axis) {
  const int64_t size = x.shape()[axis];
  if (size == 0) return x;
  const Values pair = {slice_axis(x, axis, 1, size), slice_axis(x, axis, 0, size - 1)};
  return call(x.dtype() == DType::boolean ? "_npi_not_equal" : "broadcast_sub", pair);
}

struct Differences {
  int n = 1;
  int axis = -1;

  void fields(Fields& f) {
    f("n", n, "How often to take differences.").at_least(0);
    f("axis", axis, "Axis to take them along.");
  }

  Value expand(const Call& c) const {
    Value x = c.in[0];
    const int along = x.shape().axis(axis);
    for (int64_t left = std::min<int64_t>(n, x.shape()[along]); left > 0; --left) x = differences(x, along);
    return x;
  }
};

struct FlatDifferences {
  bool has_begin = false;
  bool has_end = false;
  std::optional<Scalar> begin;
  std::optional<Scalar> end;

  void fields(Fields& f) {
    f("to_begin_arr_given", has_begin, "Whether the second input is put before the differences.");
    f("to_end_arr_given", has_end, "Whether the last input is put after them.");
    f("to_begin_scalar", begin, "A number to put before them.");
    f("to_end_scalar", end, "A number to put after them.");
  }
  void ports(Ports& p) const {
    p.input("input1");
    p.input("input2").only_if(has_begin || has_end);
    p.input("input3").only_if(has_begin && has_end);
  }
  DType result_dtype(DTypes inputs) const { return inputs[0]; }

  Value expand(const Call& c) const {
    const DType dtype = c.in[0].dtype();
    Values parts;
    if (has_begin || begin) parts.push_back(has_begin ? c.in[1] : constant(c.graph, *begin, dtype));
    parts.push_back(differences(flattened(c.in[0]), 0));
    if (has_end || end) parts.push_back(has_end ? c.in.back() : constant(c.graph, *end, dtype));
    for (Value& part : parts) part = flattened(cast(part, dtype));
    return concat(parts, 0);
  }
};

const Family family([] {
  dialect<PadArray>("_npi_pad", "Adds entries at both ends of each axis.");
  dialect<Differences>("_npi_diff", "Each entry along an axis less the one before it.").inputs({"a"});
  dialect<FlatDifferences>("_npi_ediff1d", "Each element less the one before it, between other values.");
});

}  // namespace
}  // namespace mx
