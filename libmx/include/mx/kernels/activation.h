#pragma once

#include <compare>
#include <cstdint>

namespace mx {

/// A function that a convolution or a dense layer can apply as it stores its result.
struct Activation {
  enum class Kind : uint8_t { none, relu, leaky_relu, clip, sigmoid, tanh };

  Kind kind = Kind::none;
  float alpha = 0;  ///< The slope of `leaky_relu`; the lower bound of `clip`.
  float beta = 0;   ///< The upper bound of `clip`.

  friend auto operator<=>(const Activation&, const Activation&) = default;
};

}  // namespace mx
