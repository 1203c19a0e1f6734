#include <bit>
#include <cmath>
#include <mutex>

#include "mx/common/fork.h"
#include "mx/common/parallel.h"
#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"
#include "runs.h"
#include "store.h"

/// \file
/// The kernels without products.

namespace mx {

void rescale_bytes(const CodedBytes& source, int64_t rows, int64_t columns, const IntegerDestination& to) {
  constexpr int64_t capacity = 2048;
  if (rows == 0 || columns == 0) return;
  // If all columns are treated alike, any length of row will do.
  const int64_t elements = rows * columns;
  const bool is_flat = std::max({to.integer_bias.size(), to.multipliers.size(), to.bias.size()}) <= 1 &&
                       to.stride == columns && to.row_multipliers == nullptr;
  const int64_t width = is_flat ? std::min<int64_t>(elements, 128) : columns;
  IntegerDestination reshaped = to;
  if (is_flat) reshaped.stride = width;
  const SumStore store(*integer_kernels()[0], reshaped, width, source.coding.zero, nullptr);
  const auto store_part = [&](int64_t first_row, int64_t count, int64_t first_column, int64_t length) {
    std::array<int32_t, capacity + store_margin> sums;
    vectorized([=, from = source.data + (first_row * width) + first_column, words = sums.data(),
                flip = source.coding.flip] {
#pragma omp simd
      for (int64_t index = 0; index < count * length; ++index) words[index] = from[index] ^ flip;
    });
    store({sums.data(), length, first_row, count, first_column, length});
  };
  const int64_t most_rows = std::max<int64_t>(capacity / width, 1);
  parallel_for(elements / width, width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += most_rows) {
      for (int64_t column = 0; column < width; column += capacity)
        store_part(row, std::min(most_rows, end - row), column, std::min(capacity, width - column));
    }
  });
  if (elements % width != 0) store_part(elements / width, 1, 0, elements % width);
}

void quantize_floats(const float* source, int64_t count, const ScaledCoding& coding, uint8_t* bytes) {
  parallel_for(count, 2, [&](int64_t begin, int64_t end) {
    vectorized([=] {
      const auto low = static_cast<float>(-coding.zero);
      const float high = low + 255;
      const int32_t zero_point = coding.zero_point();
#pragma omp simd
      for (int64_t index = begin; index < end; ++index) {
        const float steps = source[index] / coding.scale;
        const float raised = steps > low ? steps : low;
        const float rounded = (raised < high ? raised : high) + math::rounder;
        bytes[index] = static_cast<uint8_t>(std::bit_cast<int32_t>(rounded) + zero_point);
      }
    });
  });
}

ScaledCoding coding_for_range(const float* values, int64_t count) {
  // As integers, the bits of floats of one sign are ordered by magnitude, with NaN last.
  int32_t most_positive = 0;
  uint32_t most_negative = std::bit_cast<uint32_t>(-0.0F);
  Mutex mutex;
  parallel_for(count, 1, [&](int64_t begin, int64_t end) {
    vectorized([&, values, begin, end] {
      int32_t positive = 0;
      uint32_t negative = 0;
      for (int64_t index = begin; index < end; ++index) {
        positive = std::max(positive, std::bit_cast<int32_t>(values[index]));
        negative = std::max(negative, std::bit_cast<uint32_t>(values[index]));
      }
      const std::scoped_lock lock(mutex);
      most_positive = std::max(most_positive, positive);
      most_negative = std::max(most_negative, negative);
    });
  });
  const auto lowest = std::bit_cast<float>(most_negative);
  const float step = (std::bit_cast<float>(most_positive) - lowest) / 255;
  ScaledCoding coding{.scale = step == 0 ? 1 : step};
  const float negated = -lowest;
  quantize_floats(&negated, 1, ScaledCoding(coding), &coding.zero);
  return coding;
}

void take_byte_maxima(const SlidingWindow& window, int64_t channels, const CodedBytes& images,
                      uint8_t* maxima) {
  const uint8_t flip = images.coding.flip;
  const int64_t tap_count = window.taps();
  const Runs runs(window, images.data, channels, channels, flip);
  parallel_for(window.output_pixels(), tap_count * channels / 4, [&](int64_t begin, int64_t end) {
    runs.for_each(begin, end, [&](int64_t first, int64_t count, const TapBytes* taps) {
      const auto take = [=]<int64_t width>(int64_t pixel, int64_t channel) {
        using Piece [[gnu::vector_size(width)]] = uint8_t;
        Piece best{};
        for (int64_t tap = 0; tap < tap_count; ++tap) {
          Piece bytes;
          __builtin_memcpy(&bytes, taps[tap].first + (pixel * taps[tap].step) + channel, width);
          bytes ^= flip;
          best = best > bytes ? best : bytes;
        }
        best ^= flip;
        __builtin_memcpy(maxima + ((first + pixel) * channels) + channel, &best, width);
      };
      const auto take_all = [=]<int64_t width>() {
        for (int64_t pixel = 0; pixel < count; ++pixel) {
          for (int64_t channel = 0; channel < channels; channel += width)
            take.template operator()<width>(pixel, std::min(channel, channels - width));
        }
      };
      vectorized([=] {
        if (channels >= 32) return take_all.template operator()<32>();
        channels >= 8 ? take_all.template operator()<8>() : take_all.template operator()<1>();
      });
    });
  });
}

}  // namespace mx
