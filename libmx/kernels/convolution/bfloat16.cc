#include "methods.h"
#include "mx/common/parallel.h"
#include "mx/kernels/strided.h"
#include "mx/resource/scratch.h"
#include "packing.h"

namespace mx {

bool has_bfloat16_products() { return pair_kernels() != nullptr; }

PackedConvolution bfloat16::on_pairs(const PackedConvolution& convolution) {
  ConvolutionGeometry geometry = convolution.geometry;
  geometry.channels = ceil_div(geometry.channels, 2);
  return {geometry};
}

void bfloat16::pack(const PackedConvolution& convolution, const float* weight, float* packed) {
  const PackedConvolution paired = on_pairs(convolution);
  const int64_t taps = convolution.geometry.window.taps();
  const int64_t channels = convolution.geometry.channels;
  const int64_t words = paired.geometry.channels;
  const Scratch<float> rounded(convolution.geometry.filters * words * taps);
  // Channels must be neighbours to pair up.
  parallel_for(convolution.geometry.filters, channels * taps, [&](int64_t begin, int64_t end) {
    const Scratch<float> by_tap(taps * channels);
    const Scratch<float> pairs(taps * words);
    for (int64_t filter = begin; filter < end; ++filter) {
      copy_strided(Strided(view_of(weight + (filter * channels * taps), {channels, taps})).permuted({1, 0}),
                   by_tap.view({taps, channels}));
      pair_kernels()->round_rows(by_tap.data(), channels, taps, channels, pairs.data());
      copy_strided(Strided(pairs.view({taps, words})).permuted({1, 0}),
                   view_of(rounded.data() + (filter * words * taps), {words, taps}));
    }
  });
  pack_panels(paired, rounded.data(), packed);
}

void bfloat16::run(const PreparedConvolution& convolution, const float* source, const float* packed,
                   const Destination& to) {
  const PackedConvolution paired = on_pairs(convolution);
  const int64_t channels = convolution.geometry.channels;
  const int64_t words = paired.geometry.channels;
  const int64_t source_stride = convolution.source_stride;
  const int64_t pixels = convolution.geometry.window.input_pixels();
  const Scratch<float> pairs(pixels * words);
  parallel_for(pixels, channels, [&](int64_t begin, int64_t end) {
    pair_kernels()->round_rows(source + (begin * source_stride), source_stride, end - begin, channels,
                               pairs.data() + (begin * words));
  });
  direct::run(paired, *convolution.tables, pairs.data(), words, packed, to, pair_kernels()->multiply);
}

}  // namespace mx
