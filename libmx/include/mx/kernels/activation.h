#pragma once

#include <compare>
#include <cstdint>

namespace mx {

/// A function that is cheap enough to apply as a result is stored.
struct Activation {
  enum class Kind : uint8_t { none, relu, leaky_relu, clip, hard_swish };

  Kind kind = Kind::none;
  float alpha = 0;  ///< The slope of `leaky_relu`; the lower bound of `clip`; a factor for `hard_swish`.
  float beta = 0;   ///< The upper bound of `clip`; what is added to `hard_swish`.

  friend auto operator<=>(const Activation&, const Activation&) = default;
};

}  // namespace mx
