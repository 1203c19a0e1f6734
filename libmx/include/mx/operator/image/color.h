#pragma once

#include <array>
#include <vector>

#include "mx/common/tensor.h"
#include "mx/operator/image/image.h"
#include "mx/resource/random.h"

namespace mx::image {

/// Uniform in [low, high).
inline float uniform(RandomStream& random, float low, float high) {
  return low + ((high - low) * random.uniform_float());
}

/// A copy of an image in floats from 0 to 255, whose colours are being changed. A fourth channel is left
/// alone, and so is grey by what only colours have. Bytes saturate after each change.
class Colors {
 public:
  explicit Colors(const Image& image);
  /// From an array whose last axis is the channels.
  explicit Colors(const View& image);

  /// Rounds to the nearest.
  void store(Image& image) const;
  /// Rounds towards zero, as MXNet's operators do.
  void store(const View& image) const;

  void scale_brightness(float factor);
  /// Scales the distance from the mean grey.
  void scale_contrast(float factor);
  /// Scales each pixel's distance from its own grey.
  void scale_saturation(float factor);
  /// Adds to hue, in turns, and to lightness and saturation, which lie in [0, 1].
  void shift_hls(float hue, float lightness, float saturation);
  /// Adds multiples of the principal components of ImageNet's colours.
  void add_lighting(const std::array<float, 3>& amounts);

  /// The largest random change of each kind: a factor's distance from 1, or turns of hue.
  struct Jitter {
    float brightness = 0;
    float contrast = 0;
    float saturation = 0;
    float hue = 0;
  };
  /// Applies the changes in a random order.
  void jitter(const Jitter& limits, RandomStream& random);
  void add_random_lighting(float deviation, RandomStream& random);

 private:
  template <class Change>
  void change_colors(const Change& change);
  void blend(float factor, float offset);

  std::vector<float> values_;
  int64_t channels_;
  float lowest_ = 0;
  float highest_ = 255;
};

/// The range of `dtype`, as far as floats hold it; infinite for floats.
std::pair<float, float> saturation_range(DType dtype);

}  // namespace mx::image
