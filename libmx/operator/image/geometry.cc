#include "mx/operator/image/geometry.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <vector>

#include "mx/kernels/vectorize.h"

namespace mx::image {
namespace {

constexpr int most_filter_taps = 8;

int tap_count(Interpolation method) {
  constexpr std::array counts = {1, 2, 4, 2, most_filter_taps};
  return counts[static_cast<int>(method)];
}

double filter_at(Interpolation method, double distance) {
  const double d = std::abs(distance);
  if (method == Interpolation::cubic) {
    constexpr double a = -0.75;
    return d <= 1 ? (((a + 2) * d - (a + 3)) * d * d) + 1 : a * ((((d - 5) * d + 8) * d) - 4);
  }
  if (method != Interpolation::lanczos) return 1 - d;
  const double angle = std::numbers::pi * d;
  return d < 1e-9 ? 1 : 4 * std::sin(angle) * std::sin(angle / 4) / (angle * angle);
}

/// Writes the weights of the samples around `position`, and returns the index of the first.
int64_t weights_around(Interpolation method, double position, float* weights) {
  const int count = tap_count(method);
  const auto first = static_cast<int64_t>(std::floor(position + 1 - (count / 2.0)));
  for (int tap = 0; tap < count; ++tap)
    weights[tap] = static_cast<float>(filter_at(method, position - static_cast<double>(first + tap)));
  const float sum = std::accumulate(weights, weights + count, 0.0F);
  for (int tap = 0; tap < count; ++tap) weights[tap] /= sum;
  return first;
}

/// For each entry of a resized axis, `count` entries of the source and their weights.
struct Taps {
  Taps(int64_t from, int64_t to, Interpolation method, bool only_shrinks) {
    const double scale = 1 / (static_cast<double>(to) / static_cast<double>(from));
    const bool averages = method == Interpolation::area && only_shrinks;
    count = averages ? static_cast<int64_t>(std::ceil(scale)) + 1 : tap_count(method);
    sources.resize(to * count);
    weights.resize(to * count);
    for (int64_t index = 0; index < to; ++index) {
      float* own = &weights[index * count];
      const double start = static_cast<double>(index) * scale;
      auto first = static_cast<int64_t>(start);
      if (method == Interpolation::nearest) {
        own[0] = 1;
      } else if (method == Interpolation::area) {  // by the overlap with each source pixel
        const auto overlap = [&](double at) {
          return std::max(0.0, std::min(at + 1, start + scale) - std::max(at, start));
        };
        for (int64_t tap = 0; tap < count; ++tap)
          own[tap] = static_cast<float>(overlap(static_cast<double>(first + tap)) / scale);
        if (!averages) own[1] = 1 - own[0];
      } else {
        first = weights_around(method, start + (scale / 2) - 0.5, own);
      }
      for (int64_t tap = 0; tap < count; ++tap)
        sources[(index * count) + tap] = std::clamp<int64_t>(first + tap, 0, from - 1);
    }
  }

  int64_t count;
  std::vector<int64_t> sources;
  std::vector<float> weights;
};

// Works on four channels at a time, so both rows need room for three values past their ends.
template <class Real>
void resize_row(const Real* source, const Taps& taps, int64_t width, int64_t channels, Real* target) {
  using Four [[gnu::vector_size(4 * sizeof(Real))]] = Real;
  const auto with_count = [&](auto count) {
    const int64_t* sources = taps.sources.data();
    const float* weights = taps.weights.data();
    for (int64_t x = 0; x < width; ++x, sources += count, weights += count) {
      for (int64_t channel = 0; channel < channels; channel += 4) {
        Four sum{};
        for (int64_t tap = 0; tap < count; ++tap) {
          Four values;
          std::memcpy(&values, source + (sources[tap] * channels) + channel, sizeof(values));
          sum += values * Real{weights[tap]};
        }
        std::memcpy(target + (x * channels) + channel, &sum, sizeof(sum));
      }
    }
  };
  taps.count == 2 ? with_count(std::integral_constant<int64_t, 2>()) : with_count(taps.count);
}

/// Reads an image between its pixels. As in OpenCV, positions are rounded to a 32nd of a pixel, so that
/// the weights come from a table.
class Sampler {
 public:
  /// Positions are in fixed point.
  static constexpr int fraction_bits = 24;

  Sampler(const Image& image, Interpolation method, uint8_t fill)
      : image_(image), taps_(tap_count(method)), outside_{fill, fill, fill, fill} {
    for (int step = 0; step < steps; ++step)
      firsts_[step] = weights_around(method, static_cast<double>(step) / steps, weights_[step].data());
  }

  /// Fills a row with the values along a line.
  void read_line(std::array<int64_t, 2> start, std::array<int64_t, 2> stride, int64_t count,
                 uint8_t* target) const {
    const auto read_all = [&](auto taps, auto channels) {
      for (int64_t at = 0; at < count; ++at)
        read(start[0] + (at * stride[0]), start[1] + (at * stride[1]), taps, channels,
             target + (at * channels));
    };
    // Constants let the loops of the usual case be unrolled.
    if (taps_ == 2 && image_.channels == 3)
      return read_all(std::integral_constant<int, 2>(), std::integral_constant<int, 3>());
    read_all(taps_, static_cast<int>(image_.channels));
  }

 private:
  static constexpr int step_bits = 5;
  static constexpr int steps = 1 << step_bits;

  /// The first pixel that a position needs, and the weights from there on.
  std::pair<int64_t, const float*> locate(int64_t position) const {
    const int64_t rounded = ((position >> (fraction_bits - step_bits - 1)) + 1) >> 1;
    const int64_t step = rounded & (steps - 1);
    return {(rounded >> step_bits) + firsts_[step], weights_[step].data()};
  }

  [[gnu::always_inline]] void read(int64_t x, int64_t y, int taps, int channels, uint8_t* target) const {
    const auto [left, across] = locate(x);
    const auto [top, down] = locate(y);
    const auto is_inside = [&](int64_t column, int64_t row) {
      return column >= 0 && row >= 0 && column < image_.size.width && row < image_.size.height;
    };
    const bool is_all_inside = is_inside(left, top) && is_inside(left + taps - 1, top + taps - 1);
    std::array<float, 4> sum{};
#pragma GCC unroll 4
    for (int tap = 0; tap < taps * taps; ++tap) {
      const int64_t column = left + (tap % taps);
      const int64_t row = top + (tap / taps);
      const uint8_t* pixel =
          is_all_inside || is_inside(column, row) ? image_.row(row) + (column * channels) : outside_.data();
      const float weight = across[tap % taps] * down[tap / taps];
#pragma GCC unroll 4
      for (int channel = 0; channel < channels; ++channel) sum[channel] += weight * pixel[channel];
    }
#pragma GCC unroll 4
    for (int channel = 0; channel < channels; ++channel) target[channel] = to_byte(sum[channel]);
  }

  Pixels<uint8_t> image_;
  int taps_;
  std::array<uint8_t, 4> outside_;
  std::array<std::array<float, most_filter_taps>, steps> weights_{};
  std::array<int64_t, steps> firsts_{};
};

}  // namespace

template <class T>
void resize(const Pixels<T>& source, const Pixels<T>& target, Interpolation method) {
  const bool only_shrinks =
      target.size.width <= source.size.width && target.size.height <= source.size.height;
  const Taps across(source.size.width, target.size.width, method, only_shrinks);
  const Taps down(source.size.height, target.size.height, method, only_shrinks);
  using Real = std::common_type_t<T, float>;
  std::vector<Real> blended(source.row_length() + 3);
  std::vector<Real> result(target.row_length() + 3);
  for (int64_t y = 0; y < target.size.height; ++y) {
    for (int64_t tap = 0; tap < down.count; ++tap) {
      const int64_t entry = (y * down.count) + tap;
      vectorized([sum = blended.data(), row = source.row(down.sources[entry]), weight = down.weights[entry],
                  length = source.row_length(), is_first = tap == 0] {
        if (is_first) std::fill_n(sum, length, 0.0F);
        for (int64_t at = 0; at < length; ++at) sum[at] += weight * row[at];
      });
    }
    resize_row(blended.data(), across, target.size.width, target.channels, result.data());
    vectorized([values = result.data(), row = target.row(y), length = target.row_length()] {
      for (int64_t at = 0; at < length; ++at)
        row[at] = std::is_floating_point_v<T> ? values[at] : to_byte(values[at]);
    });
  }
}

template void resize(const Pixels<uint8_t>&, const Pixels<uint8_t>&, Interpolation);
template void resize(const Pixels<float>&, const Pixels<float>&, Interpolation);
template void resize(const Pixels<double>&, const Pixels<double>&, Interpolation);

Image resized(Image image, Size size, Interpolation method) {
  if (size == image.size) return image;
  Image result(size, image.channels);
  resize<uint8_t>(image, result, method);
  return result;
}

Size with_shorter_side(Size size, int64_t side) {
  if (size.height > size.width) return {side, side * size.height / size.width};
  return {side * size.width / size.height, side};
}

Image warped(const Image& image, const Affine& map, Size size, Interpolation method, uint8_t fill) {
  const double determinant = (map[0][0] * map[1][1]) - (map[0][1] * map[1][0]);
  require(std::abs(determinant) > 1e-12, "the scale or aspect ratio flattens the image");
  // Where a step of (x, y) in the result leads in the source.
  const auto inverse = [&](double x, double y) {
    const auto fixed = [&](double value) {
      return static_cast<int64_t>(
          std::ldexp(std::clamp(value / determinant, -1e9, 1e9), Sampler::fraction_bits));
    };
    return std::array{fixed((map[1][1] * x) - (map[0][1] * y)), fixed((map[0][0] * y) - (map[1][0] * x))};
  };
  const Sampler sampler(image, method, fill);
  Image result(size, image.channels);
  for (int64_t y = 0; y < size.height; ++y)
    sampler.read_line(inverse(-map[0][2], static_cast<double>(y) - map[1][2]), inverse(1, 0), size.width,
                      result.row(y));
  return result;
}

Image padded(const Image& image, const Box& place, uint8_t fill) {
  Image canvas(place.size, image.channels);
  std::fill_n(canvas.data, canvas.stride * canvas.size.height, fill);
  for (int64_t y = 0; y < image.size.height; ++y)
    std::copy_n(image.row(y), image.row_length(), canvas.at(place.x, place.y + y));
  return canvas;
}

Image oriented(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool is_transposed = orientation >= 5;
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [width, height] = image.size;
  Image result(is_transposed ? Size{height, width} : image.size, image.channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const uint8_t* source = image.at(flips_x ? width - 1 - x : x, flips_y ? height - 1 - y : y);
      std::copy_n(source, image.channels, is_transposed ? result.at(y, x) : result.at(x, y));
    }
  }
  return result;
}

}  // namespace mx::image
