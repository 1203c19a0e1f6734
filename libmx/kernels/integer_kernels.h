#pragma once

#include "mx/kernels/integer.h"

/// \file
/// The innermost loops on 8-bit integers, which vector/integer_table.cc has for each instruction set.
///
/// One instruction multiplies the terms in two 32-bit words and adds the products: four bytes, or else two
/// int16.

namespace mx {

/// The columns of one task, whose sums stay in the first cache until they are stored.
inline constexpr int64_t task_columns = 64;

/// Without VNNI, x86 multiplies bytes into sums of 16 bits, which saturate. They cannot if the left bytes
/// that go into one come to at most 256, and most activations are that small. What exceeds it is taken out of
/// the rows and multiplied on its own.
struct ShortSums {
  int depth = 0;       ///< The words that share a sum: 1 or 2. With 0, all is done in 32 bits instead.
  uint8_t offset = 0;  ///< Is taken off each byte.
};

/// Four bytes that a left word lacks, or has too many.
struct Excess {
  uint32_t bytes;
  int16_t word;
  uint8_t row;
  int8_t sign;
};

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
  int depth = 0;      ///< See ShortSums.
};

/// The bytes that one tap sees in a run of output pixels.
struct TapBytes {
  const uint8_t* first;
  int64_t step;
};

/// `sums[pixel][channel]` is the sum over the taps of a byte times a weight.
struct ChannelProduct {
  const TapBytes* taps;
  int64_t rows;  ///< Of taps.
  int64_t width;
  int64_t stride;  ///< If the taps of each row see consecutive pixels; otherwise 0.
  int64_t pixels;
  int64_t channels;        ///< At least two vectors.
  const int32_t* weights;  ///< (pair of rows, width, channel), with an int16 for each row.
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
  const float* row_multipliers;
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

/// Winograd's F(2x2, 3x3) or F(4x4, 3x3). Their coefficients are whole if the weights are scaled, so they are
/// exact.
struct IntegerWinograd {
  /// From the pixels of a patch to as many rows of int16. It takes at least two vectors of channels.
  void (*patch)(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int32_t* rows, int64_t stride);
  /// From the sums of tiles that lie side by side, a panel for each, to rows of pixels with `task_columns`
  /// each.
  void (*tiles)(const int32_t* sums, int64_t stride, int64_t count, int32_t* pixels, int64_t row_stride);
};

struct IntegerKernels {
  int64_t lanes;
  int64_t panel;
  int64_t word_terms;
  bool has_signed_left;  ///< Whether the bytes of a left word are signed. Those on the right always are.

  /// Turns `count` bytes of each pixel into terms of a left row, from `first_term` on.
  void (*stage)(const TapBytes& source, int64_t pixels, int64_t count, uint8_t flip, int32_t* rows,
                int64_t stride, int64_t first_term);
  /// `WordProduct::right` holds a byte for each term.
  void (*multiply)(const WordProduct& product);
  void (*multiply_by_channel)(const ChannelProduct& product);
  void (*store)(const SumBlock& block, const StorePlan& plan);

  // The rest is null where bytes are multiplied into 32 bits, which is faster. The last four need AVX2.
  IntegerWinograd winograd[2];
  /// `WordProduct::right` holds int16.
  void (*multiply_shorts)(const WordProduct& product);
  /// For a depth of 0: each word of bytes becomes its even ones and its odd ones, as int16.
  void (*split_words)(const int32_t* words, int64_t count, int32_t* pairs);
  /// The share of pairs of words with an excess, in a sample of `count` bytes.
  float (*share_with_excess)(const uint8_t* bytes, int64_t count, uint8_t flip, ShortSums sums);
  /// For rows of an even number of words, without gaps. Returns how many it found, at most 4 for each word.
  int64_t (*take_excess)(int32_t* rows, int64_t count, int64_t words, ShortSums sums, Excess* found);
  /// Adds their products to the sums of up to `task_columns`, whose panels follow each other.
  void (*add_excess)(const WordProduct& product, const Excess* first, int64_t count);
};

}  // namespace mx
