#include "integer_methods.h"
#include "mx/common/parallel.h"
#include "runs.h"
#include "store.h"
#include "vector_kernels.h"

namespace mx {
namespace {

int64_t width_of(const IntegerConvolution& convolution) { return convolution.geometry.window.axes[2].kernel; }

int64_t depthwise_words(const IntegerConvolution& convolution) {
  const int64_t width = width_of(convolution);
  return ceil_div(convolution.geometry.window.taps() / width, 2) * width * convolution.geometry.channels;
}

void pack_depthwise(const IntegerConvolution& convolution, const GivenWeight& weight, int32_t* packed) {
  const int64_t channels = convolution.geometry.channels;
  const int64_t width = width_of(convolution);
  for (int64_t tap = 0; tap < weight.length; ++tap) {
    const int64_t row = tap / width;
    int32_t* const words = packed + (((row / 2 * width) + (tap % width)) * channels);
    for (int64_t channel = 0; channel < channels; ++channel)
      words[channel] |= (weight(channel, tap) & 0xffff) << (row % 2 * 16);
  }
}

void run_depthwise(const IntegerConvolution& convolution, const IntegerWork& work) {
  const SlidingWindow& window = convolution.geometry.window;
  const WindowAxis& axis = window.axes[2];
  const int64_t channels = convolution.geometry.channels;
  const int64_t rows = window.taps() / axis.kernel;
  const ByteCoding coding = work.source.coding;
  const Runs runs(window, work.source.data, work.stride, channels, coding.zero_point());
  const SumStore store(*convolution.kernels, work.to, channels, coding.zero, work.weight_sums);
  const auto is_unbroken = [&](int64_t pixel) {
    const int64_t first = axis.first_input(pixel % axis.output);
    return axis.dilation == 1 && first >= 0 && first + axis.kernel <= axis.input;
  };
  const int64_t most_pixels = round_up(ceil_div(3072, channels), 16);
  parallel_for(window.output_pixels(), window.taps() * channels, [&](int64_t begin, int64_t end) {
    auto* const sums = reinterpret_cast<int32_t*>(thread_workspace((most_pixels * channels) + store_margin));
    for (int64_t first = begin, pixels = 0; first < end; first += pixels) {
      // A part that ends with a row leaves no short run.
      const int64_t in_last_row = (first + most_pixels) % axis.output;
      pixels = std::min(most_pixels - (in_last_row < most_pixels / 2 ? in_last_row : 0), end - first);
      runs.for_each(first, first + pixels, [&](int64_t pixel, int64_t count, const TapBytes* taps) {
        convolution.kernels->multiply_by_channel(
            {taps, rows, axis.kernel, is_unbroken(pixel) ? axis.stride : 0, count, channels, work.packed,
             coding.flip != 0, sums + ((pixel - first) * channels)});
      });
      store({sums, channels, first, pixels, 0, channels});
    }
  });
}

}  // namespace

const IntegerMethodTable integer_depthwise = {depthwise_words, pack_depthwise, run_depthwise};

}  // namespace mx
