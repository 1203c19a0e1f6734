#include "integer_methods.h"
#include "mx/common/parallel.h"
#include "runs.h"
#include "store.h"
#include "vector_kernels.h"

namespace mx {
namespace {

int64_t tap_pairs(const IntegerConvolution& convolution) {
  return ceil_div(convolution.geometry.window.taps(), 2);
}

void pack_depthwise(const IntegerConvolution& convolution, const GivenWeight& weight, int32_t* packed) {
  const int64_t channels = convolution.geometry.channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < weight.length; ++tap)
      packed[(tap / 2 * channels) + channel] |= (weight(channel, tap) & 0xffff) << (tap % 2 * 16);
  }
}

void run_depthwise(const IntegerConvolution& convolution, const IntegerWork& work) {
  const SlidingWindow& window = convolution.geometry.window;
  const int64_t channels = convolution.geometry.channels;
  const ByteCoding coding = work.source.coding;
  const Runs runs(window, work.source.data, work.stride, channels, coding.zero_point());
  const SumStore store(*convolution.kernels, work.to, channels, coding.zero, work.weight_sums);
  const int64_t most_pixels = round_up(ceil_div(2048, channels), 4);
  parallel_for(window.output_pixels(), window.taps() * channels, [&](int64_t begin, int64_t end) {
    auto* const sums = reinterpret_cast<int32_t*>(thread_workspace((most_pixels * channels) + store_margin));
    for (int64_t first = begin; first < end; first += most_pixels) {
      const int64_t pixels = std::min(most_pixels, end - first);
      runs.for_each(first, first + pixels, [&](int64_t pixel, int64_t count, const Tap* taps) {
        convolution.kernels->multiply_by_channel({taps, tap_pairs(convolution), count, channels, work.packed,
                                                  coding.flip != 0, sums + ((pixel - first) * channels)});
      });
      store({sums, channels, first, pixels, 0, channels});
    }
  });
}

}  // namespace

const IntegerMethodTable integer_depthwise = {[](const IntegerConvolution& convolution) {
                                                return tap_pairs(convolution) * convolution.geometry.channels;
                                              },
                                              pack_depthwise, run_depthwise};

}  // namespace mx
