#include <bit>
#include <vector>

#include "methods.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"
#include "packing.h"

// The packed weights are followed by a discount for each channel, so that the guard weighs channels as the
// weights do, and by a flag. If that is set, they are packed for the direct method instead.

namespace mx {
namespace {

// Even a channel with weights of zero must not overflow when it is transformed.
constexpr Magnitude largest_discount = 40 * magnitude_octave;

struct WeightSurvey {
  std::vector<Magnitude> largest;  ///< By channel.
  int64_t zeros = 0;
};

WeightSurvey survey_panel(const WeightLayout& layout, int64_t panel, const float* packed) {
  const int64_t width = whole_vectors(layout.columns_of(panel));
  const int64_t per_channel = layout.taps * width;
  const int64_t padding = layout.channels * layout.taps * (width - layout.columns_of(panel));
  WeightSurvey survey{std::vector<Magnitude>(layout.channels), -padding};
  vectorized([&survey, packed, per_channel] {
    const float* taps = packed;
    for (Magnitude& result : survey.largest) {
      Magnitude largest = 0;
      int32_t zeros = 0;
#pragma omp simd reduction(max : largest) reduction(+ : zeros)
      for (int64_t index = 0; index < per_channel; ++index) {
        const Magnitude magnitude = std::bit_cast<Magnitude>(taps[index]) & INT32_MAX;
        largest = magnitude > largest ? magnitude : largest;
        zeros += magnitude == 0 ? 1 : 0;
      }
      result = largest;
      survey.zeros += zeros;
      taps += per_channel;
    }
  });
  return survey;
}

// Whether some filter has a tap that is zero for half of the channels, or the other way round. Filters and
// channels that are all zeros do not count, since they stay zeros when they are transformed.
bool has_masked_taps(const ConvolutionGeometry& geometry, const float* weight) {
  using Counts = std::array<int64_t, 9>;  // of weights that are not zero, by tap
  std::vector<Counts> filters(geometry.filters);
  std::vector<Counts> channels(geometry.channels);
  for (Counts& filter : filters) {
    for (Counts& channel : channels) {
      for (size_t tap = 0; tap < filter.size(); ++tap, ++weight) {
        filter[tap] += *weight != 0 ? 1 : 0;
        channel[tap] += *weight != 0 ? 1 : 0;
      }
    }
  }
  std::erase(filters, Counts{});
  std::erase(channels, Counts{});
  const auto has_mask = [](const std::vector<Counts>& lines, int64_t length) {
    return std::ranges::any_of(lines,
                               [&](const Counts& line) { return 2 * std::ranges::min(line) <= length; });
  };
  return has_mask(filters, std::ssize(channels)) || has_mask(channels, std::ssize(filters));
}

PackedConvolution as_direct(PackedConvolution convolution) {
  convolution.method = ConvolutionMethod::direct;
  return convolution;
}

}  // namespace

int64_t winograd::packed_elements(const PackedConvolution& convolution) {
  return WeightLayout(convolution).elements() + convolution.source_channels() + 1;
}

void winograd::pack(const PackedConvolution& convolution, const float* weight, float* packed) {
  const WeightLayout layout(convolution);
  std::vector<WeightSurvey> surveys(layout.panels());
  pack_panels(convolution, weight, packed,
              [&](int64_t panel, const float* taps) { surveys[panel] = survey_panel(layout, panel, taps); });
  WeightSurvey all{std::vector<Magnitude>(layout.channels)};
  for (const WeightSurvey& survey : surveys) {
    std::ranges::transform(all.largest, survey.largest, all.largest.begin(), std::ranges::max);
    all.zeros += survey.zeros;
  }
  const Magnitude largest = std::ranges::max(all.largest);
  const bool may_be_masked = 2 * all.zeros >= std::min(layout.channels, layout.columns);
  const bool is_direct =
      largest >= winograd_limit || (may_be_masked && has_masked_taps(convolution.geometry, weight));

  float* const discounts = packed + layout.elements();
  std::ranges::transform(all.largest, discounts, [&](Magnitude of_channel) {
    return std::bit_cast<float>(std::min(largest - of_channel, largest_discount));
  });
  discounts[layout.channels] = is_direct ? 1 : 0;
  if (is_direct) as_direct(convolution).pack(weight, packed);
}

void winograd::run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
                   const float* packed, const Destination& to) {
  const float* const discounts = packed + WeightLayout(convolution).elements();
  if (discounts[convolution.source_channels()] != 0)
    return direct::run(as_direct(convolution), source, source_stride, packed, to);
  run_tiles(convolution, source, source_stride, {packed, discounts}, to);
}

}  // namespace mx
