#pragma once

#include "mx/common/function_ref.h"
#include "mx/kernels/convolution.h"
#include "weight_range.h"

namespace mx {

/// Packed weights are (group, panel of columns, block of channels, tap, channel, column), where channels are
/// the source's and columns the target's. A panel's rows are whole vectors. A depthwise convolution has one
/// group with one channel, and one panel with all columns.
struct WeightLayout {
  explicit WeightLayout(const PackedConvolution& convolution);

  int64_t panels() const { return ceil_div(columns, panel); }
  int64_t columns_of(int64_t panel_index) const { return std::min(panel, columns - (panel_index * panel)); }
  int64_t offset_of(int64_t group, int64_t panel_index) const;
  int64_t elements() const { return offset_of(groups, 0); }

  int64_t groups;
  int64_t taps;
  int64_t channels;
  int64_t columns;
  int64_t panel;
  int64_t block;
};

/// Reads the flag that follows the direct method's weights.
bool may_skip_zeros(const PackedConvolution& convolution, const float* packed);

/// Packs in that layout. `inspect(panel, packed weights)` sees each panel while it is still in the cache.
WeightRange pack_panels(
    const PackedConvolution& convolution, const float* weight, float* packed,
    FunctionRef<void(int64_t, const float*)> inspect = [](int64_t, const float*) {});

}  // namespace mx
