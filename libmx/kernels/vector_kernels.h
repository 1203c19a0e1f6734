#pragma once

#include <cstdint>

#include "mx/kernels/destination.h"

/// \file
/// The innermost float32 loops of products and convolutions. The sources in vector/ are compiled once for
/// each instruction set; all blocking and threading is done by their callers, which are compiled once.

namespace mx {

/// One step of a sum: an offset from the start of each left row, and a row of the right operand.
struct Term {
  int32_t left;
  int32_t right;
  int32_t quads;  ///< In a run: it stands for four times as many terms, with consecutive offsets and rows.
};

/// A run uses up a cache line of each left row at most.
inline constexpr int64_t longest_run = 16;

/// The steps of a sum. Only `multiply` takes runs, and steps without a table.
struct Terms {
  /// Left values that lie `stride` apart, and consecutive rows of the right operand. This is the fastest kind
  /// if the left operand is in the cache, but the micro-kernel fetches none of it ahead.
  static Terms evenly(int64_t count, int64_t stride = 1) { return {nullptr, count, 0, stride}; }

  const Term* first = nullptr;
  int64_t count = 0;
  int64_t runs = 0;    ///< So many at the front are runs.
  int64_t stride = 0;  ///< If there is no table.
};

/// A table of `count` consecutive steps, which is kept in `room`.
Terms consecutive_terms(int64_t count, Term* room);

/// One row of a result: where its left operand starts, and its row in the destination.
struct Row {
  int64_t left;
  int64_t target;
};

/// `to[row.target][column] = sum over terms of left[row.left + term.left] * right[term.right][column]`.
/// The two tables make this a matrix product, a convolution with any window, or the gradient of either.
struct Product {
  const float* left;
  const Row* rows;
  int64_t row_count;
  const float* right;  ///< Its rows are `columns` rounded up to whole vectors.
  int64_t columns;
  Terms terms;
  Destination to;
  const float* ahead = nullptr;  ///< Memory to fetch into the cache meanwhile.
  int64_t ahead_count = 0;
  bool is_left_cold = true;  ///< Whether to fetch each tile's rows during the tile before.
};

/// A transposed left operand is packed into panels of so many rows, so that each term takes one cache line.
inline constexpr int64_t left_panel = 16;
/// Where a row starts in such panels.
int64_t in_left_panels(int64_t row, int64_t terms);

/// A band is the left rows that meet every right panel before the next ones are read. It fills whole tiles
/// and left panels, but the last one also takes the remainder.
inline constexpr int64_t band_rows = 3 * left_panel;
inline constexpr int64_t most_band_rows = 2 * band_rows;
int64_t next_band(int64_t rows_left);

/// Rows to be packed.
struct SourceRows {
  const float* data;
  int64_t stride;
  int64_t count;
  /// If there is a table, a row's number is this field of its entry.
  const Row* table = nullptr;
  int64_t Row::* number = nullptr;
};

using ProductKernel = void (*)(const Product& product);

/// Bit `n` of a row's masks, counted through the words, says that the left value for row `n` of the right
/// operand is not zero.
using Mask = uint64_t;
inline constexpr int64_t mask_bits = 64;

/// A Product of several panels that leaves out the left values which are zero. The others are added in order.
struct SparseProduct {
  /// Of columns. Few sums wait for each other, and many weights leave the first-level cache. The fewest keep
  /// only a core with half-width units busy.
  static constexpr int64_t fewest_vectors = 4;
  static constexpr int64_t best_vectors = 8;
  static constexpr int64_t most_vectors = 12;

  const float* left;  ///< A row's values lie side by side.
  const Row* rows;
  int64_t row_count;
  const Mask* masks;  ///< (row, word)
  int64_t words;
  const float* right;  ///< In the first panel.
  int64_t panel_stride;
  const float* right_of_last;  ///< In the last panel, which may be narrower.
  int64_t columns;
  float* sums;  ///< Room for (row, column).
  Destination to;
  const float* ahead;  ///< The `right` of the next product.
};

struct SparseKernels {
  /// Sets the masks. If `to.data` is not null, the terms must be runs of whole vectors, and it also copies
  /// each row's values there, in the order of the right operand.
  void (*find_nonzeros)(const Product& product, Mask* masks, int64_t words);
  void (*multiply)(const SparseProduct& product);
};

inline constexpr int64_t longest_strip = 8;

/// Neighbouring pixels in one row of a depthwise convolution's target. Steps are in floats.
struct Strip {
  const float* source;
  int64_t pixel_step;
  int64_t row_step;
  int64_t first;            ///< The offset of the first column under the windows, in the first of `rows`.
  int64_t rows;             ///< Those of the window that lie inside the source.
  uint32_t columns_inside;  ///< A bit for each column under the windows.
  const float* weights;     ///< Of the first tap in the first of `rows`.
  int64_t tap_step;
  int64_t channels;
  int64_t
      targets[longest_strip];  ///< They are stored in order, so a later pixel may overwrite an unwanted one.
  Destination to;
};

struct StripKernel {
  void (*convolve)(const Strip& strip) = nullptr;
  int64_t pixels = 0;
};

/// Winograd's F(4x4, 3x3) turns a patch of 6x6 pixels into a tile of 4x4, through as many products as the
/// patch has pixels. Transformed values lie `stride` apart, one for each of those positions.
inline constexpr int64_t winograd_tile = 4;
inline constexpr int64_t winograd_patch = 6;
inline constexpr int64_t winograd_positions = winograd_patch * winograd_patch;

/// The products of so few tiles that storing transformed weights would cost more than using them.
struct FewTiles {
  static constexpr int tiles = 4;
  static constexpr int64_t chunk = 64;

  const float* patches;  ///< (position, tile, chunk)
  const float* taps;     ///< (channels, 9, one vector of columns)
  int64_t channels;
  Destination sums;  ///< Its rows are (position, tile).
};

/// The bits of a float without its sign. They are ordered like its absolute value, with NaN last, and are
/// about `magnitude_octave` times its logarithm.
using Magnitude = int32_t;
inline constexpr Magnitude magnitude_octave = 1 << 23;
/// From 2^50 on, transformed values or their products might overflow.
inline constexpr Magnitude winograd_limit = (127 + 50) * magnitude_octave;

/// Bit `6 * y + x` stands for that pixel of a patch or a tile.
using PixelSet = uint64_t;

struct WinogradTransforms {
  /// The pixels of a patch, or of a tile, with a value of at least a sixteenth of the largest; none if that
  /// is past the limit. Each channel's magnitudes count for less by its entry in `discounts`, a Magnitude.
  PixelSet (*large_in_patch)(const float* const* pixels, int64_t channels, const float* discounts);
  PixelSet (*large_in_tile)(const float* const* pixels, int64_t channels, const float* discounts);
  /// Channels [first, first + count) of a patch's 36 pixels.
  void (*patch)(const float* const* pixels, int64_t first, int64_t count, float* transformed, int64_t stride);
  /// `count` rows of nine taps, each `width` wide, which is whole vectors.
  void (*weights)(const float* taps, int64_t count, int64_t width, float* transformed, int64_t stride);
  /// Transforms weights in registers. Null where there are too few of those.
  void (*multiply_few_tiles)(const FewTiles& work);
  /// Back to a tile's 16 rows in the destination; negative ones are left out.
  void (*tile)(const float* transformed, int64_t stride, int64_t count, const int64_t* rows,
               const Destination& to);
  /// The adjoints of `tile` and `weights`. The second adds to `taps`.
  void (*tile_adjoint)(const float* const* pixels, int64_t first, int64_t count, float* transformed,
                       int64_t stride);
  void (*weights_adjoint)(const float* transformed, int64_t stride, int64_t count, int64_t width, float* taps,
                          int64_t tap_stride);
};

struct VectorKernels {
  int64_t lanes;
  int64_t panel;  ///< The most columns that `multiply` takes.

  ProductKernel multiply;
  /// The same for any number of columns, where each has a left operand of its own:
  /// `left[row.left + term.left + column]`.
  ProductKernel multiply_by_column;
  /// `multiply_by_column` where columns mix within groups of this width. Null unless a vector holds whole
  /// groups.
  ProductKernel (*group_kernel)(int64_t width);
  /// A faster way than `multiply_by_column`, if the window's width and stride are common ones.
  StripKernel (*strip_kernel)(int64_t taps, int64_t stride);
  /// `multiply_by_column` with the largest of the left values instead of a sum of products; NaN if one is.
  ProductKernel maximum_by_column;
  /// The adjoint of `multiply_by_column` in `right`, which it adds to `sums`. `product.right` holds the
  /// destination's rows.
  void (*sum_by_column)(const Product& product, int64_t right_stride, float* sums);
  /// `to[0][index]` is the dot product of `vector` with that row of `rows`.
  void (*dot_rows)(const float* vector, const float* rows, int64_t stride, int64_t count, int64_t length,
                   const Destination& to);
  /// `to[0]` is the sum of the rows of `rows`, each times its element of `vector`.
  void (*combine_rows)(const float* vector, const float* rows, int64_t stride, int64_t count, int64_t length,
                       const Destination& to);
  /// `to[column][row] = from[row][column]`.
  void (*transpose)(const float* from, int64_t stride, int64_t rows, int64_t columns, const Destination& to);
  /// Copies rows into panels, which follow each other. The last is filled up to whole vectors with zeros.
  void (*pack_right)(const SourceRows& rows, int64_t columns, float* packed);
  /// The same for a transposed left operand, with panels that are all `left_panel` wide.
  void (*pack_left)(const SourceRows& rows, int64_t columns, float* packed);
  /// The softmax of `scale * x` for rows of at least one vector. The scale is positive, and `y` may be `x`.
  void (*softmax_rows)(const float* x, float* y, int64_t rows, int64_t length, float scale);
  WinogradTransforms winograd;
  SparseKernels sparse;  ///< Null without AVX2.
};

/// Here each float-sized word holds two bfloat16 values.
struct PairKernels {
  ProductKernel multiply;
  /// Rounds `count` rows of `length` values. A row of odd length ends in a zero.
  void (*round_rows)(const float* from, int64_t stride, int64_t count, int64_t length, float* pairs);
};

/// Null if the CPU has no such instructions.
const PairKernels* pair_kernels();

/// Those of the best instruction set.
const VectorKernels& vector_kernels();
/// Whether the core computes a vector in two halves, as Zen 4 does with AVX-512.
bool has_half_width_units();

/// `count` rounded up to whole vectors.
int64_t whole_vectors(int64_t count);

/// `count` rounded up to an odd number of cache lines. Rows that lie so far apart do not evict each other.
int64_t in_odd_lines(int64_t count);

/// Aligned memory of this thread's own, which lasts until its next call and so stays in its core's cache.
float* thread_workspace(int64_t count);

}  // namespace mx
