#pragma once

#include "by_column.h"

// Depthwise convolution of pixels that lie side by side, which share most of what they load.

namespace mx {
namespace {

template <int taps, int stride, int pixels, int most_vectors>
void convolve_strip(const Strip& strip) {
  constexpr int columns = ((pixels - 1) * stride) + taps;
  const int64_t pixel_step = strip.pixel_step;
  const int64_t tap_step = strip.tap_step;
  for_each_column_block<most_vectors>(
      strip.channels, [&](int64_t channel, auto vectors, const auto& last) MX_INLINE {
        Block<pixels, vectors> sums{};
        const float* const source = opaque(strip.source + channel);
        const float* weights = strip.weights + channel;
        for (int64_t row = 0; row < strip.rows; ++row) {
          Block<taps, vectors> factors;
          unrolled<taps>([&](int tap) MX_INLINE {
            unrolled<vectors>([&](int vector) MX_INLINE {
              factors.values[tap][vector] = AllLanes::load(weights + (vector * lanes));
            });
            weights = opaque(weights + tap_step);
          });
          int64_t offset = opaque(strip.first + (row * strip.row_step));
          const uint32_t inside = opaque(strip.columns_inside);
          unrolled<columns>([&](int column) MX_INLINE {
            if ((inside & (1U << column)) != 0) [[likely]] {
              unrolled<vectors>([&](int vector) MX_INLINE {
                const Vector value = load_of_block<vectors>(source + offset, vector, last);
                unrolled<pixels>([&](int pixel) MX_INLINE {
                  const int tap = column - (pixel * stride);
                  Vector& sum = sums.values[pixel][vector];
                  if (tap >= 0 && tap < taps) sum = add_product(value, factors.values[tap][vector], sum);
                });
              });
            }
            offset = opaque(offset + pixel_step);
          });
          // The rows that no earlier strip has read: each block fetches its share of the next strip's.
          if (row + stride >= strip.rows) {
            const int64_t ahead = offset + (channel * ((pixels * stride) - 1));
            unrolled<((pixels * stride * vectors * sizeof(Vector)) + line_bytes - 1) / line_bytes>(
                [&](int line) MX_INLINE { __builtin_prefetch(source + ahead + (line * line_floats)); });
          }
        }
        sums.store(strip.to, channel, [&](int pixel) MX_INLINE { return strip.targets[pixel]; }, last);
      });
}

// Two vectors of AVX2 use up a cache line before pixels that lie a power of two apart evict it, but 16
// registers hold them only for narrow windows. Seven pixels divide the widths of most feature maps.
template <int taps, int stride>
StripKernel strip_kernel_of() {
  constexpr int vectors = taps == 3 || registers == 32 ? 2 : 1;
  constexpr int pixels = registers == 32 ? 7 : longest_strip / vectors;
  return {convolve_strip<taps, stride, pixels, vectors>, pixels};
}

inline StripKernel strip_kernel(int64_t taps, int64_t stride) {
  if (taps == 3 && stride == 1) return strip_kernel_of<3, 1>();
  if (taps == 3 && stride == 2) return strip_kernel_of<3, 2>();
  if (taps == 5 && stride == 1) return strip_kernel_of<5, 1>();
  if (taps == 5 && stride == 2) return strip_kernel_of<5, 2>();
  if (taps == 7 && stride == 1) return strip_kernel_of<7, 1>();
  return {};
}

}  // namespace
}  // namespace mx
