#include "mx/operator/image/color.h"

#include <cmath>

#include "mx/kernels/convert.h"
#include "mx/resource/shuffle.h"

namespace mx::image {
namespace {

using Rgb = std::array<float, 3>;

float grey_of(const float* rgb) { return (0.299F * rgb[0]) + (0.587F * rgb[1]) + (0.114F * rgb[2]); }

float within(float value, float low, float high) { return std::min(std::max(value, low), high); }

/// Hue is in sixths of a turn, and the others in [0, 1].
struct Hls {
  explicit Hls(const Rgb& rgb) {
    const auto [red, green, blue] = rgb;
    const float high = std::max({red, green, blue});
    const float low = std::min({red, green, blue});
    const float range = high - low;
    lightness = (high + low) / (2 * 255);
    if (range < 255e-7F) return;
    saturation = range / (255 - std::abs(high + low - 255));
    if (high == red) {
      hue = (green - blue) / range;
    } else {
      hue = high == green ? 2 + ((blue - red) / range) : 4 + ((red - green) / range);
    }
  }

  Rgb rgb() const {
    const float reach = saturation * std::min(lightness, 1 - lightness);
    const auto channel = [&](float own_hue) {
      const float turns = (hue - own_hue) / 6;
      const float distance = 6 * std::abs(turns - std::floor(turns + 0.5F));
      return 255 * (lightness + (reach * within(3 - (2 * distance), -1, 1)));
    };
    return {channel(0), channel(2), channel(4)};
  }

  float hue = 0;
  float lightness = 0;
  float saturation = 0;
};

}  // namespace

std::pair<float, float> saturation_range(DType dtype) {
  switch (dtype) {
    case DType::boolean: return {0, 1};
    case DType::uint8: return {0, 255};
    case DType::int8: return {-128, 127};
    case DType::int32: return {-0x1p31F, 0x1.fffffep30F};
    case DType::int64: return {-0x1p63F, 0x1.fffffep62F};
    default: return {-INFINITY, INFINITY};
  }
}

Colors::Colors(const Image& image)
    : values_(image.size.height * image.row_length()), channels_(image.channels) {
  for (int64_t y = 0; y < image.size.height; ++y)
    std::copy_n(image.row(y), image.row_length(), &values_[y * image.row_length()]);
}

Colors::Colors(const View& image) : values_(image.elements()), channels_(image.shape.back()) {
  std::tie(lowest_, highest_) = saturation_range(image.dtype);
  copy(image, view_of(values_.data(), image.shape));
}

void Colors::store(Image& image) const {
  for (int64_t y = 0; y < image.size.height; ++y) {
    const float* row = &values_[y * image.row_length()];
    std::transform(row, row + image.row_length(), image.row(y), [](float value) { return to_byte(value); });
  }
}

void Colors::store(const View& image) const { copy(view_of(values_.data(), image.shape), image); }

template <class Change>
void Colors::change_colors(const Change& change) {
  if (channels_ < 3) return;
  for (size_t at = 0; at < values_.size(); at += channels_) {
    float* pixel = &values_[at];
    const Rgb changed = change(Rgb{pixel[0], pixel[1], pixel[2]});
    for (int channel = 0; channel < 3; ++channel)
      pixel[channel] = within(changed[channel], lowest_, highest_);
  }
}

void Colors::blend(float factor, float offset) {
  if (channels_ == 4) {
    return change_colors([&](Rgb rgb) {
      for (float& value : rgb) value = (value * factor) + offset;
      return rgb;
    });
  }
  const float low = lowest_;
  const float high = highest_;
  for (float& value : values_) value = within((value * factor) + offset, low, high);
}

void Colors::scale_brightness(float factor) { blend(factor, 0); }

void Colors::scale_contrast(float factor) {
  double sum = 0;
  for (size_t at = 0; at < values_.size(); at += channels_)
    sum += channels_ < 3 ? values_[at] : grey_of(&values_[at]);
  const double mean = sum * static_cast<double>(channels_) / static_cast<double>(values_.size());
  blend(factor, (1 - factor) * static_cast<float>(mean));
}

void Colors::scale_saturation(float factor) {
  change_colors([&](Rgb rgb) {
    const float offset = (1 - factor) * grey_of(rgb.data());
    for (float& value : rgb) value = (value * factor) + offset;
    return rgb;
  });
}

void Colors::shift_hls(float hue, float lightness, float saturation) {
  if (channels_ < 3) return blend(1, 255 * lightness);
  change_colors([&](const Rgb& rgb) {
    Hls color(rgb);
    color.hue += 6 * hue;
    if (lightness != 0) color.lightness = within(color.lightness + lightness, 0, 1);
    if (saturation != 0) color.saturation = within(color.saturation + saturation, 0, 1);
    return color.rgb();
  });
}

void Colors::add_lighting(const std::array<float, 3>& amounts) {
  constexpr std::array<float, 3> eigenvalues = {55.46F, 4.794F, 1.148F};
  constexpr std::array<Rgb, 3> eigenvectors = {
      {{-0.5675F, -0.5808F, -0.5836F}, {0.7192F, -0.0045F, -0.6948F}, {0.4009F, -0.8140F, 0.4203F}}};
  Rgb shift{};
  for (int component = 0; component < 3; ++component) {
    for (int channel = 0; channel < 3; ++channel)
      shift[channel] += amounts[component] * eigenvalues[component] * eigenvectors[component][channel];
  }
  change_colors([&](const Rgb& rgb) { return Rgb{rgb[0] + shift[0], rgb[1] + shift[1], rgb[2] + shift[2]}; });
}

void Colors::add_random_lighting(float deviation, RandomStream& random) {
  std::array<float, 3> amounts{};
  for (float& amount : amounts) amount = deviation * static_cast<float>(random.normal());
  add_lighting(amounts);
}

void Colors::jitter(const Jitter& limits, RandomStream& random) {
  const auto draw = [&](float limit) { return uniform(random, -limit, limit); };
  std::array order = {0, 1, 2, 3};
  shuffle<int>(order, random);
  for (const int step : order) {
    if (step == 0 && limits.brightness > 0) scale_brightness(1 + draw(limits.brightness));
    if (step == 1 && limits.contrast > 0) scale_contrast(1 + draw(limits.contrast));
    if (step == 2 && limits.saturation > 0) scale_saturation(1 + draw(limits.saturation));
    if (step == 3 && limits.hue > 0) shift_hls(draw(limits.hue), 0, 0);
  }
}

}  // namespace mx::image
