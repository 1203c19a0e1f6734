#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "methods.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"
#include "packing.h"

// The packed weights are followed by a discount for each channel, so that the guard weighs channels as the
// weights do, and by a flag. If that is set, they are packed for the direct method instead, whose own flag
// takes the place of the first discount.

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

// Whether the zeros among the weights are too regular for chance: several in one 3x3 kernel, or many at one
// tap. Filters and channels that have died in training do not count, since theirs come from underflow.
bool has_masked_taps(const ConvolutionGeometry& geometry, const float* weight) {
  constexpr int64_t taps = 9;
  const auto for_each_kernel = [&](const auto& visit) {
    for (int64_t filter = 0; filter < geometry.filters; ++filter) {
      for (int64_t channel = 0; channel < geometry.channels; ++channel)
        visit(filter, channel, std::span(weight + (((filter * geometry.channels) + channel) * taps), taps));
    }
  };
  std::vector<float> of_filter(geometry.filters);
  std::vector<float> of_channel(geometry.channels);
  for_each_kernel([&](int64_t filter, int64_t channel, std::span<const float> kernel) {
    float largest = 0;
    for (const float tap : kernel) largest = std::max(largest, std::abs(tap));
    of_filter[filter] = std::max(of_filter[filter], largest);
    of_channel[channel] = std::max(of_channel[channel], largest);
  });
  const float dead = std::ranges::max(of_filter) * 0x1p-16F;
  bool has_several = false;
  std::array<int64_t, taps> at_tap{};
  for_each_kernel([&](int64_t filter, int64_t channel, std::span<const float> kernel) {
    if (of_filter[filter] <= dead || of_channel[channel] <= dead) return;
    has_several = has_several || std::ranges::count(kernel, 0.0F) > 1;
    for (int64_t tap = 0; tap < taps; ++tap) at_tap[tap] += kernel[tap] == 0 ? 1 : 0;
  });
  return has_several || 2 * std::ranges::max(at_tap) >= std::min(geometry.filters, geometry.channels);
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
  const WeightRange range = pack_panels(convolution, weight, packed, [&](int64_t panel, const float* taps) {
    surveys[panel] = survey_panel(layout, panel, taps);
  });
  range.drop_subnormals(std::span(packed, layout.elements()));
  WeightSurvey all{std::vector<Magnitude>(layout.channels)};
  for (const WeightSurvey& survey : surveys) {
    std::ranges::transform(all.largest, survey.largest, all.largest.begin(), std::ranges::max);
    all.zeros += survey.zeros;
  }
  const Magnitude largest = std::ranges::max(all.largest);
  const bool is_direct =
      largest >= winograd_limit || (all.zeros > 1 && has_masked_taps(convolution.geometry, weight));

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
    return PreparedConvolution(as_direct(convolution), source_stride).run(source, packed, to);
  run_tiles(convolution, source, source_stride, {packed, discounts}, to);
}

}  // namespace mx
