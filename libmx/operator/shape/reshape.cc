#include <utility>

#include "mx/operator/declare.h"
#include "reshaping.h"

namespace mx {
namespace {

/// Operators that keep the elements in order and change only the shape.
struct Reshaping {
  Value gradient(const Grad& g) const { return reshape(g.dy, g.x.shape()); }
};

// Sets the one unknown size of `shape`, if there is just one, so that it holds `elements`.
Shape with_size_solved(Shape shape, int64_t elements) {
  if (elements == unknown_size || std::ranges::count(shape, unknown_size) != 1) return shape;
  const auto axis = static_cast<int>(std::ranges::find(shape, unknown_size) - shape.begin());
  if (const int64_t rest = shape.without(axis).elements(); rest > 0) shape[axis] = elements / rest;
  return shape;
}

/// Reads the codes of a new shape from left to right.
class ShapeDecoder {
 public:
  ShapeDecoder(const Shape& input, const Dims& codes, const ShapeCodes& meaning)
      : input_(input), codes_(codes), meaning_(meaning) {}

  Shape decode() {
    bool has_inferred_size = false;
    while (next_code_ < codes_.size()) {
      const int64_t code = take_code();
      if (code == meaning_.keep) {
        result_.push_back(take_size());
      } else if (code == meaning_.keep_rest) {
        while (next_axis_ < input_.rank()) result_.push_back(take_size());
      } else if (code == meaning_.merge) {
        result_.push_back(Shape{take_size(), take_size()}.elements());
      } else if (code == meaning_.split) {
        split_axis();
      } else if (code == meaning_.drop) {
        require(std::abs(take_size()) == 1, "in shape ", codes_, ", ", code, " meets an axis of ", input_,
                " whose size is not 1");
      } else {
        require(code != infer || !std::exchange(has_inferred_size, true), "shape ", codes_,
                " has more than one -1");
        result_.push_back(code);
        ++next_axis_;
      }
    }
    return result_;
  }

 private:
  static constexpr int64_t infer = -1;

  int64_t take_code() {
    require(next_code_ < codes_.size(), "in shape ", codes_, ", ", meaning_.split,
            " must be followed by two sizes");
    return codes_[next_code_++];
  }

  int64_t take_size() {
    require(next_axis_ < input_.rank(), "shape ", codes_, " uses more axes than data ", input_, " has");
    return input_[next_axis_++];
  }

  void split_axis() {
    const int64_t size = take_size();
    const Shape wanted{take_code(), take_code()};
    require(std::ranges::min(wanted) >= infer && std::ranges::max(wanted) > 0, "in shape ", codes_, ", ",
            meaning_.split, " must be followed by two sizes, of which one may be -1");
    const Shape parts = with_size_solved(wanted, size);
    require(size == unknown_size || parts.elements() == size, "cannot split an axis of size ", size, " into ",
            wanted);
    result_ = join(result_, parts);
  }

  const Shape& input_;
  const Dims& codes_;
  const ShapeCodes& meaning_;
  size_t next_code_ = 0;
  int next_axis_ = 0;
  Shape result_;
};

struct Reshape : Reshaping {
  Dims shape;
  bool reverse = false;
  Dims target_shape;
  bool keep_highest = false;

  void fields(Fields& f) {
    f("shape", shape,
      "The new shape. 0 keeps a size, -1 is inferred, -2 keeps all remaining sizes, -3 merges two axes, and "
      "-4 splits one into the two sizes that follow.")
        .at_least(-4);
    f("reverse", reverse, "Read `shape` from right to left.");
    f("target_shape", target_shape, "Older form of `shape`, in which 0 is inferred.").at_least(-1);
    f("keep_highest", keep_highest, "With `target_shape`, keep the size of the first axis.");
  }

  void infer(Inference& io) const {
    if (io.partial_input(0).has_rank()) infer_reshape(io, target(io.partial_input(0), io.partial_output(0)));
  }

  Shape target(const Shape& input, const Shape& known_output) const {
    if (shape.empty() && target_shape.empty()) return known_output;
    if (shape.empty()) {
      Shape result = target_shape;
      std::ranges::replace(result, 0, unknown_size);
      return keep_highest && !input.empty() ? result.with(0, input[0]) : result;
    }
    return decode_shape(input, shape, classic_codes, reverse);
  }
};

struct ExactReshape : Reshaping {
  Dims shape;

  void fields(Fields& f) { f("shape", shape, "The new shape, without codes.").at_least(0); }
  void infer(Inference& io) const { infer_reshape(io, shape); }
};

struct Flatten : Reshaping {
  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    infer_reshape(io, input.empty() ? Shape{1, 1} : Shape{input[0], input.product(1, input.rank())});
  }
};

struct ExpandDims : Reshaping {
  int axis = 0;

  void fields(Fields& f) { f("axis", axis, "Place of the new axis in the result.").required(); }
  void infer(Inference& io) const {
    if (const Shape& input = io.partial_input(0); input.has_rank())
      io.set_output(0, input.with_inserted(normalize_axis(axis, input.rank() + 1), 1));
    if (const Shape& output = io.partial_output(0); output.has_rank())
      io.expect_input(0, output.without(output.axis(axis)));
  }
};

struct Squeeze : Reshaping {
  std::optional<Dims> axes;

  void fields(Fields& f) { f("axis", axes, "The axes to drop; by default, all of size one."); }

  void infer(Inference& io) const {
    const Shape& input = axes ? io.partial_input(0) : io.shape(0);
    if (!input.has_rank()) return;
    std::vector<bool> is_named(input.size());
    for (const int64_t named : axes.value_or(Dims())) {
      const int axis = input.axis(named);
      require(!is_named[axis], "axis ", axes, " names an axis twice");
      require(input[axis] == 1 || input[axis] == unknown_size, "cannot drop axis ", named, " of shape ",
              input, ", because its size is not 1");
      is_named[axis] = true;
    }
    Shape result;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (axes ? !is_named[axis] : input[axis] != 1) result.push_back(input[axis]);
    }
    io.set_output(0, result.empty() ? Shape{1} : result);
  }
};

struct ReshapeLike {
  std::optional<int> lhs_begin;
  std::optional<int> lhs_end;
  std::optional<int> rhs_begin;
  std::optional<int> rhs_end;

  void fields(Fields& f) {
    f("lhs_begin", lhs_begin, "First axis of `lhs` to replace; 0 by default.");
    f("lhs_end", lhs_end, "One past the last axis of `lhs` to replace; by default, its rank.");
    f("rhs_begin", rhs_begin, "First axis of `rhs` to take; 0 by default.");
    f("rhs_end", rhs_end, "One past the last axis of `rhs` to take; by default, its rank.");
  }
  void ports(Ports& p) const {
    p.input("lhs");
    p.input("rhs", "Gives the sizes; its values are not read.").usually_same_dtype();
  }

  static std::pair<int, int> axes_of(const Shape& shape, std::optional<int> begin, std::optional<int> end) {
    const auto from_front = [&](int axis) { return axis < 0 ? axis + shape.rank() : axis; };
    const int first = from_front(begin.value_or(0));
    const int last = from_front(end.value_or(shape.rank()));
    require(0 <= first && first <= last && last <= shape.rank(), "axes [", begin, ", ", end,
            ") do not fit shape ", shape);
    return {first, last};
  }

  void infer(Inference& io) const {
    const Shape& lhs = io.partial_input(0);
    const Shape& rhs = io.shape(1);
    if (!lhs.has_rank()) return;
    const auto [first, last] = axes_of(lhs, lhs_begin, lhs_end);
    const auto [rhs_first, rhs_last] = axes_of(rhs, rhs_begin, rhs_end);
    infer_reshape(io,
                  join(join(lhs.part(0, first), rhs.part(rhs_first, rhs_last)), lhs.part(last, lhs.rank())));
  }

  Value expand(const Call& c) const { return reshape(c.in[0], c.out_types[0].shape); }
};

const Family family([] {
  declare<ExpandDims>("expand_dims", "Inserts an axis of size one.").aliases({"_npi_expand_dims"}).view();
  declare<Squeeze>("squeeze", "Drops axes of size one.").view();
  declare<ReshapeLike>("reshape_like",
                       "The elements of `lhs` under the shape of `rhs`, or under some of its axes.")
      .aliases({"_npx_reshape_like"});
  declare<Reshape>("Reshape", "The same elements under another shape.").aliases({"reshape"}).view();
  declare<ExactReshape>("_internal_reshape", "The same elements under another shape.").view();
  declare<Flatten>("Flatten", "Merges all axes but the first into one.")
      .aliases({"flatten", "_npx_batch_flatten"})
      .view();
});

}  // namespace

Shape decode_shape(Shape input, Dims codes, const ShapeCodes& meaning, bool reverse) {
  if (!reverse) return ShapeDecoder(input, codes, meaning).decode();
  std::ranges::reverse(codes);
  std::ranges::reverse(input);
  Shape result = ShapeDecoder(input, codes, meaning).decode();
  std::ranges::reverse(result);
  return result;
}

void infer_reshape(Inference& io, const Shape& target) {
  const Shape& input = io.partial_input(0);
  const Shape output = input.has_rank() ? with_size_solved(target, input.elements()) : target;
  require(!input.is_known() || !output.is_known() || input.elements() == output.elements(), "cannot reshape ",
          input, ", which has ", input.elements(), " elements, to ", target);
  io.set_output(0, output);
  if (io.partial_output(0).is_known())
    io.expect_input(0, with_size_solved(input, io.partial_output(0).elements()));
}

Value reshape(const Value& x, const Shape& shape) {
  return x.shape() == shape ? x : call(ExactReshape{{}, shape}, {x});
}

}  // namespace mx
