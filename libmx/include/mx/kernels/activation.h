#pragma once

#include <compare>
#include <cstdint>

namespace mx {

/// A function that is applied as a result is stored.
struct Activation {
  enum class Kind : uint8_t { none, relu, leaky_relu, clip, hard_swish, silu, gelu };

  Kind kind = Kind::none;
  float alpha = 0;  ///< The slope of `leaky_relu`; the lower bound of `clip`; a factor for `hard_swish`.
  float beta = 0;   ///< The upper bound of `clip`; what is added to `hard_swish`.

  /// Whether BatchNorm's kernels can apply it too, and its gradient.
  bool is_piecewise_linear() const { return kind <= Kind::clip; }

  friend auto operator<=>(const Activation&, const Activation&) = default;
};

}  // namespace mx
