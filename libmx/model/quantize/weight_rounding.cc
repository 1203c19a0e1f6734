#include "weight_rounding.h"

#include <cmath>

#include "mx/common/error.h"

namespace mx::quantizer {
namespace {

// Neighbouring pixels are alike, so the errors of a channel's taps add up. Those that are nearest to a half
// are rounded the other way, until they cancel.
void round_taps(std::span<const float> taps, float scale, int8_t* integers) {
  const auto error_of = [&](size_t tap) { return static_cast<float>(integers[tap]) - (taps[tap] / scale); };
  float total = 0;
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    integers[tap] = static_cast<int8_t>(std::lrint(taps[tap] / scale));
    total += error_of(tap);
  }
  const float sign = std::copysign(1.0F, total);
  for (int64_t left = std::lrint(std::abs(total)); left > 0; --left) {
    size_t worst = 0;
    for (size_t tap = 1; tap < taps.size(); ++tap)
      worst = sign * error_of(tap) > sign * error_of(worst) ? tap : worst;
    integers[worst] = static_cast<int8_t>(integers[worst] - static_cast<int>(sign));
  }
}

}  // namespace

RoundedWeight round_weight(const NDArray& weight, int axis) {
  const Shape& shape = weight.shape();
  const int64_t taps = shape.product(2, shape.rank());
  RoundedWeight rounded{NDArray({shape, DType::int8}), NDArray({{shape[axis]}, DType::float32})};
  const std::span scales(rounded.scales.view().as<float>(), shape[axis]);
  int8_t* const integers = rounded.integers.view().as<int8_t>();
  weight.read([&](const View& values) {
    const auto for_each_channel = [&](const auto& visit) {
      for (int64_t row = 0, first = 0; row < shape[0]; ++row) {
        for (int64_t column = 0; column < shape[1]; ++column, first += taps)
          visit(first, std::span(values.as<float>() + first, taps), scales[axis == 0 ? row : column]);
      }
    };
    std::ranges::fill(scales, 0);
    for_each_channel([](int64_t /*first*/, std::span<const float> numbers, float& largest) {
      for (const float number : numbers) {
        require(std::isfinite(number), "it holds ", number);
        largest = std::max(largest, std::abs(number));
      }
    });
    for (float& scale : scales) scale = std::isnormal(scale / 127) ? scale / 127 : 1;
    for_each_channel([&](int64_t first, std::span<const float> numbers, float scale) {
      round_taps(numbers, scale, integers + first);
    });
  });
  return rounded;
}

}  // namespace mx::quantizer
