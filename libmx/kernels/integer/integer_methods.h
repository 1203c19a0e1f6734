#pragma once

#include "integer_kernels.h"
#include "mx/common/function_ref.h"

namespace mx {

/// A weight as it is given: (filters, channels / groups, taps).
struct GivenWeight {
  /// The coding of a filter's bytes.
  ByteCoding coding(int64_t filter) const {
    return ByteCoding::of(dtype, zero_points.empty() ? 0 : zero_points[zero_points.size() == 1 ? 0 : filter]);
  }
  int32_t operator()(int64_t filter, int64_t index) const {
    const ByteCoding own = coding(filter);
    return (data[(filter * length) + index] ^ own.flip) - own.zero;
  }

  const uint8_t* data;
  DType dtype;
  int64_t length;  ///< Of a filter.
  std::span<const uint8_t> zero_points;
};

/// One call of a method.
struct IntegerWork {
  CodedBytes source;
  int64_t stride;
  const int32_t* weight_sums;  ///< For each filter.
  const int32_t* packed;
  const IntegerDestination& to;
};

struct IntegerMethodTable {
  int64_t (*packed_words)(const IntegerConvolution& convolution);
  /// Into zeros.
  void (*pack)(const IntegerConvolution& convolution, const GivenWeight& weight, int32_t* packed);
  void (*run)(const IntegerConvolution& convolution, const IntegerWork& work);
};

extern const IntegerMethodTable integer_direct;
extern const IntegerMethodTable integer_depthwise;
extern const IntegerMethodTable integer_winograd;

inline int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

/// Runs `body(block, chunk, workspace)` for all blocks of rows and chunks of columns. Before that,
/// `stage(block, workspace)` is called unless the thread's workspace of `words` holds that block already.
void for_each_staged(int64_t blocks, int64_t chunks, int threads, int64_t words,
                     FunctionRef<void(int64_t, int32_t*)> stage,
                     FunctionRef<void(int64_t, int64_t, int32_t*)> body);

}  // namespace mx
