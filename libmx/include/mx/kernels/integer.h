#pragma once

#include <optional>
#include <span>

#include "mx/common/tensor.h"
#include "mx/kernels/convolution.h"

/// \file
/// Kernels on 8-bit integers. Their sums are exact on every CPU. Images are channels-last.

namespace mx {

/// A byte stands for `(byte ^ flip) - zero`, which serves uint8 and int8 alike.
struct ByteCoding {
  uint8_t flip = 0;
  uint8_t zero = 0;

  static ByteCoding of(DType dtype, uint8_t zero_point = 0) {
    const uint8_t flip = dtype == DType::int8 ? 0x80 : 0;
    return {flip, static_cast<uint8_t>(zero_point ^ flip)};
  }
  uint8_t zero_point() const { return zero ^ flip; }
};

struct ScaledCoding : ByteCoding {
  float scale = 1;
};

struct CodedBytes {
  const uint8_t* data;
  ByteCoding coding;
};

/// What becomes of int32 sums as they are stored, in the order of the members. A span is empty, or has one
/// number or one for each column.
struct IntegerDestination {
  std::span<const int32_t> integer_bias;
  std::span<const float> multipliers;
  const float* row_multipliers = nullptr;
  std::span<const float> bias;
  std::optional<ScaledCoding> rounding;  ///< Quantises and dequantises.
  const void* residual = nullptr;        ///< Without gaps between its rows.
  std::optional<ScaledCoding> residual_coding;
  Activation activation;
  ScaledCoding coding;  ///< If the dtype has 8 bits.
  DType dtype = DType::int32;
  void* data = nullptr;
  int64_t stride = 0;
};

/// So many products of two bytes, each less its zero point, cannot overflow an int32.
inline constexpr int64_t most_integer_terms = ((int64_t{1} << 31) - 1) / (int64_t{255} * 255);

struct IntegerKernels;
/// The tables that this CPU can run, the fastest first.
std::span<const IntegerKernels* const> integer_kernels();

enum class IntegerMethod : uint8_t { direct, depthwise, winograd, winograd_large };

/// A convolution with weights that were rearranged beforehand. Their arrangement depends on the method and
/// their own shape alone.
struct IntegerConvolution {
  ConvolutionGeometry geometry;
  IntegerMethod method = IntegerMethod::direct;
  const IntegerKernels* kernels = integer_kernels()[0];

  bool is_possible(IntegerMethod other) const;
  IntegerMethod best_method() const;

  int64_t packed_words() const;
  /// The weight is (filters, channels / groups, taps...), and has no zero point, one, or one for each filter.
  void pack(const View& weight, std::span<const uint8_t> zero_points, int32_t* packed) const;
  /// The source's pixels lie `stride` apart.
  void run(const CodedBytes& source, int64_t stride, const int32_t* packed,
           const IntegerDestination& to) const;
};

/// Stores the integers themselves, as if they were sums.
void rescale_bytes(const CodedBytes& source, int64_t rows, int64_t columns, const IntegerDestination& to);

void quantize_floats(const float* source, int64_t count, const ScaledCoding& coding, uint8_t* bytes);

/// In uint8, from the lowest value or zero to the highest or zero. The scale is NaN if a value is.
ScaledCoding coding_for_range(const float* values, int64_t count);

/// A window that lies wholly outside the image gives the lowest integer.
void take_byte_maxima(const SlidingWindow& window, int64_t channels, const CodedBytes& images,
                      uint8_t* maxima);

}  // namespace mx
