#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace mx {

/// Covers the bell curve with a stack of equally large layers, so that most draws need no logarithm.
class Ziggurat {
 public:
  static const Ziggurat& get() {
    static const Ziggurat ziggurat;
    return ziggurat;
  }

  /// A standard normal value.
  double draw(auto& stream) const {
    while (true) {
      const uint64_t bits = stream.bits64();
      const uint64_t layer = bits % layers;
      const double x = static_cast<double>(static_cast<int64_t>(bits) >> 11) * 0x1p-52 * widths_[layer];
      if (std::abs(x) < widths_[layer + 1]) return x;
      if (layer == 0) return std::copysign(draw_tail(stream), x);
      const double y = std::lerp(heights_[layer], heights_[layer + 1], stream.uniform());
      if (y < height_at(x)) return x;
    }
  }

 private:
  // With these the last layer ends at the top of the curve.
  static constexpr int layers = 128;
  static constexpr double tail_start = 3.442619855899;
  static constexpr double layer_area = 9.91256303526217e-3;

  Ziggurat() {
    widths_[0] = layer_area / height_at(tail_start);
    widths_[1] = tail_start;
    for (int layer = 2; layer < layers; ++layer) {
      const double below = widths_[layer - 1];
      widths_[layer] = std::sqrt(-2 * std::log((layer_area / below) + height_at(below)));
    }
    for (int layer = 0; layer <= layers; ++layer) heights_[layer] = height_at(widths_[layer]);
  }

  static double height_at(double x) { return std::exp(-x * x / 2); }

  static double draw_tail(auto& stream) {
    while (true) {
      const double excess = -std::log(1 - stream.uniform()) / tail_start;
      if (stream.uniform() < height_at(excess)) return tail_start + excess;
    }
  }

  std::array<double, layers + 1> widths_{};
  std::array<double, layers + 1> heights_{};
};

}  // namespace mx
