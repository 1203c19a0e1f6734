#pragma once

#include "mx/kernels/reduce.h"
#include "mx/operator/declare.h"

namespace mx {

/// The axes that a reduction removes, and its shape rule.
struct ReducedAxes {
  std::optional<Dims> axis;
  bool keepdims = false;
  bool exclude = false;
  bool needs_elements = false;  ///< It picks an element, and so has no result for none.

  /// The axes of `input` that are reduced, in ascending order.
  Dims axes_of(const Shape& input) const {
    const bool reduces_all = !axis || axis->empty();
    Dims times_named(input.size(), 0);
    for (const int64_t named : axis.value_or(Dims())) {
      require(++times_named[input.axis(named)] == 1, "axis ", axis, " names an axis twice");
    }
    Dims axes;
    for (int index = 0; index < input.rank(); ++index) {
      if (reduces_all || (times_named[index] == 1) != exclude) axes.push_back(index);
    }
    return axes;
  }

  /// `input` with size one on the reduced axes.
  Shape kept(Shape input) const {
    for (const int64_t reduced : axes_of(input)) input[reduced] = 1;
    return input;
  }

  Shape result(Shape input) const {
    if (keepdims) {
      input = kept(input);
    } else {
      const Dims axes = axes_of(input);
      for (size_t index = axes.size(); index-- > 0;) input.erase_at(axes[index]);
    }
    return input.empty() ? Shape{1} : input;
  }

  void infer(Inference& io) const {
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    for (int output = 0; output < io.output_count(); ++output) io.set_output(output, result(input));
    if (!needs_elements) return;
    for (const int64_t reduced : axes_of(input))
      require(input[reduced] != 0, "data has shape ", input, ", but axis ", reduced, " must not be empty");
  }
};

/// The sum, mean or product over `axes`, which stay with size one. No copy of `x` is made in `dtype`.
Value reduce_into(Reduction kind, const Value& x, const Dims& axes, DType dtype);

}  // namespace mx
