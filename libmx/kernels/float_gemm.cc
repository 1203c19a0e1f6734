#include <algorithm>
#include <array>
#include <span>

#include "long_product.h"
#include "mx/common/parallel.h"
#include "mx/common/shape.h"
#include "mx/kernels/gemm.h"
#include "vector_kernels.h"

namespace mx {
namespace {

constexpr int64_t most_block_rows = 768;
constexpr int64_t most_chunk_terms = 1024;
// Each chunk reads and writes the block's sums once more.
constexpr int64_t fewest_chunk_terms = 256;
constexpr int64_t most_strided_terms = 384;
constexpr int64_t band_room = most_band_rows * most_strided_terms;

/// The room for a chunk of the packed operand.
int64_t cached_floats() { return core_cache_bytes() / 2 / int64_t{sizeof(float)}; }

Matrix<float> transposed(Matrix<float> matrix) {
  return {matrix.data, matrix.row_stride, !matrix.is_transposed};
}

/// The right operand is packed into panels piece by piece. The left one is read where it lies, unless it is
/// transposed and meets enough panels to pay for a copy.
class BlockedProduct {
 public:
  /// With `transposes_result`, it is the transposed product that goes to the destination.
  BlockedProduct(GemmSizes sizes, Matrix<float> left, Matrix<float> right, bool transposes_result)
      : sizes_(sizes), left_(left), right_(right), transposes_result_(transposes_result) {}

  /// In multiplications of vectors.
  double cost() const {
    const auto [rows, columns, depth] = sizes_;
    const auto vectors = static_cast<double>(ceil_div(columns, kernels_.lanes));
    const double packing =
        static_cast<double>(ceil_div(rows, most_block_rows)) * (right_.is_transposed ? 8 : 6);
    const double storing = transposes_result_ ? 8.0 * static_cast<double>(rows) : 0;
    const int64_t left_copies = left_.is_transposed ? ceil_div(columns, most_block_columns()) : 0;
    const auto copying = 5 * static_cast<double>(left_copies * ceil_div(rows, kernels_.lanes));
    return (static_cast<double>(depth) * ((vectors * (static_cast<double>(rows) + packing)) + copying)) +
           (vectors * storing);
  }

  void run(const Destination& to) const {
    const int threads = threads_for(cost() / 2);
    const int64_t panels = ceil_div(sizes_.columns, kernels_.panel);
    // Sharing out columns repeats no packing, but each thread reads all of the left operand.
    const bool shares_columns =
        panels >= threads && (sizes_.columns >= sizes_.rows || (transposes_result_ && panels % threads == 0));
    int64_t column_blocks = ceil_div(sizes_.columns, most_block_columns());
    if (shares_columns) column_blocks = ceil_div(column_blocks, threads) * threads;
    const int64_t columns = ceil_div(panels, column_blocks) * kernels_.panel;
    column_blocks = ceil_div(sizes_.columns, columns);
    // A thread that keeps its packed columns can take the rows in small blocks, which balance well.
    const bool keeps_packed = columns * sizes_.depth * int64_t{sizeof(float)} <= core_cache_bytes() &&
                              (shares_columns || column_blocks == 1);
    int64_t row_blocks = ceil_div(sizes_.rows, keeps_packed ? most_block_rows / 4 : most_block_rows);
    SmallVector<int64_t, 16> packed_columns(threads, -1);
    while (!shares_columns && row_blocks * column_blocks % threads != 0 &&
           row_blocks * column_blocks < 4 * int64_t{threads})
      ++row_blocks;
    const int64_t rows = ceil_div(sizes_.rows, row_blocks);
    row_blocks = ceil_div(sizes_.rows, rows);
    const int64_t panel_room = keeps_packed ? columns * sizes_.depth : cached_floats();
    const int64_t sum_room = transposes_result_ ? rows * in_odd_lines(columns) : 0;
    parallel_tasks(row_blocks * column_blocks, threads, [&](int64_t task, int member) {
      const int64_t row = rows * (shares_columns ? task % row_blocks : task / column_blocks);
      const int64_t column = columns * (shares_columns ? task / row_blocks : task % column_blocks);
      const bool is_packed = keeps_packed && std::exchange(packed_columns[member], column) == column;
      float* const panels = thread_workspace(panel_room + band_room + sum_room);
      run_block({row, column, std::min(rows, sizes_.rows - row), std::min(columns, sizes_.columns - column)},
                {panels, keeps_packed, is_packed, panels + panel_room}, panels + panel_room + band_room, to);
    });
  }

 private:
  struct Block {
    int64_t first_row;
    int64_t first_column;
    int64_t rows;
    int64_t columns;
  };

  struct Packed {
    float* data;
    bool has_all_chunks;
    bool is_ready;
    float* band;  ///< Room for rows of the left operand.
  };

  /// How the micro-kernel finds the left operand.
  struct LeftLayout {
    bool is_packed;
    int64_t row_step;  ///< Unless it is packed.
    int64_t term_step;
  };

  // Wide blocks spare a second pass over weights that come from memory, or another copy of the left operand.
  int64_t most_block_columns() const {
    if (transposes_result_) return 128;
    return left_.is_transposed ? cached_floats() / fewest_chunk_terms : 64;
  }

  void run_block(const Block& block, const Packed& packed, float* room, const Destination& to) const {
    if (!transposes_result_) return multiply(block, packed, to.from(block.first_row, block.first_column));
    const Destination sums{room, in_odd_lines(block.columns)};
    multiply(block, packed, sums);
    kernels_.transpose(sums.data, sums.stride, block.rows, block.columns,
                       to.from(block.first_column, block.first_row));
  }

  LeftLayout left_layout(const Block& block) const {
    if (!left_.is_transposed) return {false, left_.row_stride, 1};
    if (block.columns <= 4 * kernels_.lanes) return {false, 1, left_.row_stride};
    return {true, 0, left_panel};
  }

  void multiply(const Block& block, const Packed& packed, const Destination& to) const {
    const auto [packs_left, row_step, term_step] = left_layout(block);
    // A chunk stays in the cache. Each term of a transposed operand takes a line.
    const int64_t longest = std::clamp<int64_t>(cached_floats() / whole_vectors(block.columns), 1,
                                                left_.is_transposed ? most_strided_terms : most_chunk_terms);
    const int64_t chunks = std::max<int64_t>(1, ceil_div(sizes_.depth, longest));
    const int64_t chunk = std::min(longest, whole_vectors(ceil_div(sizes_.depth, chunks)));
    const std::span<const float> ahead = right_after(block);
    const float* next = ahead.data() + (std::ssize(ahead) * block.first_row / sizes_.rows);
    const int64_t work = std::max<int64_t>(1, sizes_.rows * sizes_.depth * block.columns);
    const bool has_bands = packs_left || block.columns > kernels_.panel;
    // With a table, the micro-kernel fetches rows ahead. That pays for weights, which come from memory, and
    // for rows that meet only one panel.
    const bool fetches_left = !left_.is_transposed && (transposes_result_ || !has_bands);
    std::array<Row, most_block_rows> rows;
    std::array<Term, most_chunk_terms> room;

    for (int64_t index = 0; index < chunks; ++index) {
      const int64_t first = index * chunk;
      const int64_t depth = std::min(chunk, sizes_.depth - first);
      float* const panels = packed.data + (packed.has_all_chunks ? first * whole_vectors(block.columns) : 0);
      if (!packed.is_ready) pack(block, first, depth, panels);
      for (int64_t row = 0; row < (has_bands ? most_band_rows : block.rows); ++row)
        rows[row] = {packs_left ? in_left_panels(row, depth) : row * row_step, row};
      const Terms terms = Terms::evenly(depth, term_step);
      const Terms first_terms = fetches_left ? consecutive_terms(depth, room.data()) : terms;
      const Destination part = to.for_part(index == 0, index + 1 == chunks);
      for (int64_t row = 0, count = 0; row < block.rows; row += count) {
        count = has_bands ? next_band(block.rows - row) : block.rows;
        const float* left = left_at(block.first_row + row, first);
        if (packs_left) {
          kernels_.pack_left({left, left_.row_stride, depth}, count, packed.band);
          left = packed.band;
        }
        for (int64_t column = 0; column < block.columns; column += kernels_.panel) {
          const int64_t columns = std::min(kernels_.panel, block.columns - column);
          const int64_t share = count * depth * columns * std::ssize(ahead) / work;
          kernels_.multiply({left, rows.data(), count, panels + (column * depth), columns,
                             column == 0 ? first_terms : terms, part.from(row, column), next, share});
          next += share;
        }
      }
    }
  }

  // What the next block of columns will pack, if it lies in one piece. Packing would wait for memory.
  std::span<const float> right_after(const Block& block) const {
    if (!right_.is_transposed || right_.row_stride != sizes_.depth) return {};
    const int64_t first = block.first_column + block.columns;
    const int64_t count = std::min(block.columns, sizes_.columns - first) * sizes_.depth;
    return {right_.data + (first * sizes_.depth), static_cast<size_t>(count)};
  }

  const float* left_at(int64_t row, int64_t term) const {
    return left_.data +
           (left_.is_transposed ? (term * left_.row_stride) + row : (row * left_.row_stride) + term);
  }

  void pack(const Block& block, int64_t first_term, int64_t depth, float* packed) const {
    const int64_t stride = right_.row_stride;
    if (!right_.is_transposed) {
      const float* const corner = right_.data + (first_term * stride) + block.first_column;
      return kernels_.pack_right({corner, stride, depth}, block.columns, packed);
    }
    for (int64_t offset = 0; offset < block.columns; offset += kernels_.panel) {
      const int64_t columns = std::min(kernels_.panel, block.columns - offset);
      const int64_t width = whole_vectors(columns);
      float* const panel = packed + (offset * depth);
      if (width != columns) std::fill_n(panel, width * depth, 0.0F);
      kernels_.transpose(right_.data + ((block.first_column + offset) * stride) + first_term, stride, columns,
                         depth, {panel, width});
    }
  }

  const VectorKernels& kernels_ = vector_kernels();
  GemmSizes sizes_;
  Matrix<float> left_;
  Matrix<float> right_;
  bool transposes_result_;
};

// One row has no use for packing: the rows of `weights` just stream through.
void multiply_one_row(GemmSizes sizes, const float* row, Matrix<float> weights, const Destination& to) {
  const VectorKernels& kernels = vector_kernels();
  const int64_t depth = sizes.depth;
  const int64_t stride = weights.row_stride;
  parallel_for(sizes.columns, depth, [&](int64_t begin, int64_t end) {
    if (weights.is_transposed)
      return kernels.dot_rows(row, weights.data + (begin * stride), stride, end - begin, depth,
                              to.from(0, begin));
    // A core follows only a few streams, but the sum of very many chunks would drift.
    const int64_t chunk = std::max({int64_t{8}, depth / most_chunk_terms, stride < 512 ? int64_t{64} : 0});
    for (int64_t first = 0; first < depth; first += chunk) {
      kernels.combine_rows(row + first, weights.data + (first * stride) + begin, stride,
                           std::min(chunk, depth - first), end - begin,
                           to.from(0, begin).for_part(first == 0, first + chunk >= depth));
    }
  });
}

void multiply_long(const LongProduct& product, Destination to) {
  const auto [rows, columns, depth] = product.rest;
  std::vector<float> so_far(product.sums.begin(), product.sums.end());
  for (int64_t index = 0; to.residual != nullptr && index < rows * columns; ++index)
    so_far[index] += to.residual[(index / columns * to.residual_stride) + (index % columns)];
  to.residual = so_far.data();
  to.residual_stride = columns;
  gemm(product.rest, product.rest_of_a, product.rest_of_b, to);
}

}  // namespace

// A dense layer on a modest batch runs as the transposed product, so its weights need no packed copy.
void gemm(GemmSizes sizes, Matrix<float> a, Matrix<float> b, const Destination& to) {
  if (sizes.rows == 0 || sizes.columns == 0) return;
  if (sizes.depth > LongProduct::longest_part) return multiply_long(LongProduct(sizes, a, b), to);
  // A single sum would fill one lane of one vector, unless it is seen as a dot product of two rows.
  if (sizes.rows == 1 && sizes.columns == 1 && b.row_stride == 1) b = {b.data, sizes.depth, true};
  if (sizes.rows == 1 && sizes.depth > 0 && (!a.is_transposed || a.row_stride == 1))
    return multiply_one_row(sizes, a.data, b, to);
  // A column without gaps is a row too.
  if (sizes.columns == 1 && sizes.rows > 1 && to.stride == 1 && to.bias == nullptr && to.slopes == nullptr &&
      (to.residual == nullptr || to.residual_stride == 1))
    return gemm({1, sizes.rows, sizes.depth}, transposed(b), transposed(a), to);
  const BlockedProduct plain(sizes, a, b, false);
  const BlockedProduct swapped({sizes.columns, sizes.rows, sizes.depth}, transposed(b), transposed(a), true);
  (plain.cost() <= swapped.cost() ? plain : swapped).run(to);
}

}  // namespace mx
