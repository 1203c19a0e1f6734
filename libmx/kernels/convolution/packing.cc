#include "packing.h"

#include <vector>

#include "methods.h"
#include "mx/common/parallel.h"

namespace mx {
namespace {

// All taps of one cache line of channels follow each other, so the source's lines are used up before they are
// evicted. Winograd's method transforms the taps of one channel at a time.
constexpr int64_t line_channels = 16;

/// One panel of plain weights, where taps are contiguous.
struct PlainPanel {
  const float* data;
  int64_t columns;
  int64_t column_stride;
  int64_t channel_stride;
};

void pack_panel(const WeightLayout& layout, const PlainPanel& plain, bool reverses_taps, float* packed) {
  const VectorKernels& kernels = vector_kernels();
  const int64_t width = whole_vectors(plain.columns);
  if (width != plain.columns) std::fill_n(packed, layout.channels * layout.taps * width, 0.0F);
  if (plain.channel_stride == layout.taps && (layout.block == 1 || layout.taps == 1) && !reverses_taps)
    return kernels.transpose(plain.data, plain.column_stride, plain.columns, layout.channels * layout.taps,
                             {packed, width});
  for (int64_t first = 0; first < layout.channels; first += layout.block) {
    const int64_t count = std::min(layout.block, layout.channels - first);
    for (int64_t channel = 0; channel < count; ++channel) {
      const float* const from = plain.data + ((first + channel) * plain.channel_stride);
      Destination taps{packed + (((first * layout.taps) + channel) * width), count * width};
      if (reverses_taps) taps = {taps.data + ((layout.taps - 1) * taps.stride), -taps.stride};
      if (plain.column_stride == 1) {
        std::copy_n(from, plain.columns, taps.data);
      } else {
        kernels.transpose(from, plain.column_stride, plain.columns, layout.taps, taps);
      }
    }
  }
}

}  // namespace

WeightLayout::WeightLayout(const PackedConvolution& convolution)
    : groups(convolution.geometry.groups),
      taps(convolution.geometry.window.taps()),
      channels(convolution.source_channels() / groups),
      columns(convolution.target_channels() / groups),
      panel(vector_kernels().panel),
      block(convolution.method == ConvolutionMethod::direct ? line_channels : 1) {
  if (convolution.method == ConvolutionMethod::depthwise) panel = columns = std::exchange(groups, 1);
  if (convolution.method == ConvolutionMethod::winograd_small) panel = vector_kernels().lanes;
}

int64_t WeightLayout::offset_of(int64_t group, int64_t panel_index) const {
  return ((group * whole_vectors(columns)) + (panel_index * panel)) * channels * taps;
}

int64_t PackedConvolution::packed_elements() const {
  if (is_winograd(method)) return winograd::packed_elements(*this);
  if (method == ConvolutionMethod::narrow_groups) return narrow_groups::packed_elements(geometry);
  if (method == ConvolutionMethod::bfloat16) return WeightLayout(bfloat16::on_pairs(*this)).elements();
  return WeightLayout(*this).elements() + 1;
}

void PackedConvolution::pack(const float* weight, float* packed) const {
  if (method == ConvolutionMethod::bfloat16) return bfloat16::pack(*this, weight, packed);
  if (is_winograd(method)) return winograd::pack(*this, weight, packed);
  if (method == ConvolutionMethod::narrow_groups) return narrow_groups::pack(*this, weight, packed);
  const std::span weights(packed, WeightLayout(*this).elements());
  const WeightRange range = pack_panels(*this, weight, packed);
  range.drop_subnormals(weights);
  const bool skips_zeros =
      method == ConvolutionMethod::direct && range.is_finite() && skipping_zeros::suits_weights(*this);
  packed[weights.size()] = skips_zeros ? 1 : 0;
}

bool may_skip_zeros(const PackedConvolution& convolution, const float* packed) {
  return packed[WeightLayout(convolution).elements()] != 0;
}

WeightRange pack_panels(const PackedConvolution& convolution, const float* weight, float* packed,
                        FunctionRef<void(int64_t, const float*)> inspect) {
  const auto& [geometry, is_transposed, method] = convolution;
  const WeightLayout layout(convolution);
  const int64_t filter_stride = geometry.channels / geometry.groups * layout.taps;
  const bool swaps_roles = is_transposed && method != ConvolutionMethod::depthwise;
  const int64_t column_stride = swaps_roles ? layout.taps : filter_stride;
  const int64_t channel_stride = swaps_roles ? filter_stride : layout.taps;
  // For Winograd's method the adjoint is a convolution with mirrored filters.
  const bool reverses_taps = is_transposed && is_winograd(method);
  const int64_t group_elements = layout.channels * layout.taps * layout.columns;
  std::vector<WeightRange> ranges(layout.groups * layout.panels());
  parallel_each(std::ssize(ranges), group_elements / layout.panels(), [&](int64_t index) {
    const int64_t group = index / layout.panels();
    const int64_t panel = index % layout.panels();
    const PlainPanel plain{weight + (group * group_elements) + (panel * layout.panel * column_stride),
                           layout.columns_of(panel), column_stride, channel_stride};
    float* const target = packed + layout.offset_of(group, panel);
    pack_panel(layout, plain, reverses_taps, target);
    ranges[index] =
        WeightRange(std::span(target, layout.channels * layout.taps * whole_vectors(plain.columns)));
    inspect(panel, target);
  });
  WeightRange all;
  for (const WeightRange& range : ranges) all.include(range);
  return all;
}

}  // namespace mx
