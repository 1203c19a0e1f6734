#pragma once

#include "mx/kernels/integer.h"

/// \file
/// The innermost loops on 8-bit integers, which vector/integer_table.cc has for each instruction set.
///
/// One instruction multiplies the terms in two 32-bit words and adds the products: four bytes where the CPU
/// can do that without saturating, and otherwise two int16.

namespace mx {

/// `sums[row][column]` is the sum over all words of `left[row][word]` times `right[word][column]`.
struct WordProduct {
  const int32_t* left;
  int64_t left_stride;
  int64_t rows;
  const void* right;
  int64_t columns;  ///< Whole vectors, and at most a panel.
  int64_t words;
  int32_t* sums;
  int64_t sums_stride;
  const void* ahead;  ///< As much memory as `right` has, to fetch into the cache meanwhile.
};

/// The bytes that one tap sees in a run of output pixels.
struct Tap {
  const uint8_t* first;
  int64_t step;
};

/// `sums[pixel][channel]` is the sum over the taps of a byte times a weight.
struct ChannelProduct {
  const Tap* taps;
  int64_t tap_pairs;
  int64_t pixels;
  int64_t channels;        ///< At least two vectors.
  const int32_t* weights;  ///< (pair of taps, channel), two int16 in each.
  bool is_signed;
  int32_t* sums;
};

/// An IntegerDestination, with a number for each column and its scales folded together.
struct StorePlan {
  /// A range of whole numbers.
  struct Bounds {
    float low;
    float high;
  };

  const int32_t* offsets;
  const float* multipliers;
  const float* biases;
  bool rounds;
  Bounds rounding;
  float rounding_scale;
  const void* residual;
  bool has_byte_residual;
  ByteCoding residual_coding;
  float residual_scale;
  int64_t residual_stride;
  Activation activation;
  float activation_scale;
  Bounds bounds;  ///< Before the zero point is added.
  ByteCoding coding;
  DType dtype;
  void* data;
  int64_t stride;
};

/// Sums, and where they belong in a destination. Two vectors past each row's end may be read.
struct SumBlock {
  const int32_t* sums;
  int64_t stride;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

/// Winograd's F(2x2, 3x3) has whole coefficients if the weights are scaled by 4, and so is exact.
struct IntegerWinograd {
  static constexpr int64_t positions = 16;

  /// `WordProduct::right` holds int16.
  void (*multiply)(const WordProduct& product);
  /// From the 16 pixels of a patch to as many rows of int16. It takes at least two vectors of channels.
  void (*patch)(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int32_t* rows, int64_t stride);
  /// From the sums of tiles that lie side by side, a panel for each, to their two rows of pixels.
  void (*tiles)(const int32_t* sums, int64_t stride, int64_t count, int32_t* upper, int32_t* lower,
                int64_t pixel_stride);
};

struct IntegerKernels {
  int64_t lanes;
  int64_t panel;
  int64_t word_terms;
  bool has_signed_left;  ///< Whether the bytes of a left word are signed. Those on the right always are.

  /// Turns `count` bytes of each pixel into terms of a left row, from `first_term` on.
  void (*stage)(const Tap& source, int64_t pixels, int64_t count, uint8_t flip, int32_t* rows, int64_t stride,
                int64_t first_term);
  /// `WordProduct::right` holds a byte for each term.
  void (*multiply)(const WordProduct& product);
  void (*multiply_by_channel)(const ChannelProduct& product);
  void (*store)(const SumBlock& block, const StorePlan& plan);
  IntegerWinograd winograd;  ///< Null where a word has four terms, which is faster.
};

}  // namespace mx
