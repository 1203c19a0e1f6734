#include "mx/kernels/strided.h"

#include "axis_walk.h"
#include "mx/common/error.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"
#include "vector_kernels.h"

namespace mx {
namespace {

template <class Word>
void copy_by_rows(const Strided& source, const Strided& target) {
  const int last = source.shape.rank() - 1;
  const int64_t length = source.shape[last];
  parallel_for(source.shape.elements(), 1, [&](int64_t begin, int64_t end) {
    AxisWalk from(source.shape, source.strides, last, begin / length);
    AxisWalk to(target.shape, target.strides, last, begin / length);
    for (int64_t column = begin % length; begin < end; column = 0) {
      const int64_t count = std::min(length - column, end - begin);
      const int64_t rows = count < length ? 1 : std::min(from.left(), (end - begin) / length);
      const int64_t from_step = source.strides[last];
      const int64_t to_step = target.strides[last];
      copy_rows<Word>(
          {reinterpret_cast<const Word*>(source.data) + from.offset() + (column * from_step), from.step(),
           from_step},
          {reinterpret_cast<Word*>(target.data) + to.offset() + (column * to_step), to.step(), to_step}, rows,
          count);
      from.advance(rows);
      to.advance(rows);
      begin += rows * count;
    }
  });
}

// Transposes between a few planes and their interleaved form, as of an image's colours, if this is such a
// case. With their number known, the compiler shuffles whole vectors.
template <int64_t planes, class Word>
bool transpose_planes(const Word* from, int64_t from_step, Word* to, int64_t to_step, int64_t rows,
                      int64_t columns) {
  const bool splits = rows == planes && from_step == planes;
  if (!splits && (columns != planes || to_step != planes)) return false;
  vectorized([=] {
    if (splits) {
#pragma GCC ivdep
      for (int64_t at = 0; at < columns; ++at) {
#pragma GCC unroll 4
        for (int64_t plane = 0; plane < planes; ++plane)
          to[(plane * to_step) + at] = from[(at * planes) + plane];
      }
    } else {
#pragma GCC ivdep
      for (int64_t at = 0; at < rows; ++at) {
#pragma GCC unroll 4
        for (int64_t plane = 0; plane < planes; ++plane)
          to[(at * planes) + plane] = from[(plane * from_step) + at];
      }
    }
  });
  return true;
}

template <class Word>
void transpose_block(const Word* from, int64_t from_step, Word* to, int64_t to_step, int64_t rows,
                     int64_t columns) {
  if constexpr (sizeof(Word) == 1 || sizeof(Word) == sizeof(float)) {
    if (transpose_planes<2>(from, from_step, to, to_step, rows, columns) ||
        transpose_planes<3>(from, from_step, to, to_step, rows, columns) ||
        transpose_planes<4>(from, from_step, to, to_step, rows, columns))
      return;
  }
  if (sizeof(Word) == sizeof(float) && columns > 4 && rows > 4) {
    return vector_kernels().transpose(reinterpret_cast<const float*>(from), from_step, columns, rows,
                                      {reinterpret_cast<float*>(to), to_step});
  }
  if (rows < 8) return copy_rows<Word>({from, 1, from_step}, {to, to_step, 1}, rows, columns);
  copy_rows<Word>({from, from_step, 1}, {to, 1, to_step}, columns, rows);
}

// The source is contiguous along the last axis but one, and the target along the last. Blocks
// let both use whole cache lines.
template <class Word>
void copy_by_blocks(const Strided& source, const Strided& target) {
  const int outer_rank = source.shape.rank() - 2;
  const int64_t rows = source.shape[outer_rank];
  const int64_t columns = source.shape.back();
  const int64_t source_step = source.strides.back();
  const int64_t target_step = target.strides[outer_rank];
  // With few columns, a taller block spreads the cost of finding it.
  const int64_t height = 16 * std::clamp<int64_t>(256 / columns, 1, 64);
  const int64_t width = std::min<int64_t>(columns, 4096);
  const int64_t across = ceil_div(columns, width);
  const int64_t blocks = ceil_div(rows, height) * across;
  const int64_t items = source.shape.product(0, outer_rank) * blocks;
  parallel_for(items, std::min(height, rows) * width, [&](int64_t begin, int64_t end) {
    AxisWalk from(source.shape, source.strides, outer_rank, begin / blocks);
    AxisWalk to(target.shape, target.strides, outer_rank, begin / blocks);
    int64_t row = begin % blocks / across * height;
    int64_t column = begin % across * width;
    for (; begin < end; ++begin) {
      transpose_block(
          reinterpret_cast<const Word*>(source.data) + from.offset() + row + (column * source_step),
          source_step, reinterpret_cast<Word*>(target.data) + to.offset() + (row * target_step) + column,
          target_step, std::min(height, rows - row), std::min(width, columns - column));
      column += width;
      if (column < columns) continue;
      column = 0;
      row += height;
      if (row < rows) continue;
      row = 0;
      from.advance(1);
      to.advance(1);
    }
  });
}

}  // namespace

Strided Strided::sliced(int axis, int64_t begin, int64_t count, int64_t step) const {
  Strided result = *this;
  if (count > 0) result.data += begin * strides[axis] * static_cast<int64_t>(size_of(dtype));
  result.shape[axis] = count;
  result.strides[axis] *= step;
  return result;
}

Strided Strided::permuted(const Dims& order) const {
  Strided result = *this;
  result.shape = shape.permuted(order);
  for (size_t axis = 0; axis < order.size(); ++axis) result.strides[axis] = strides[order[axis]];
  return result;
}

Strided Strided::broadcast_to(const Shape& target) const {
  Strided result = *this;
  result.shape = target;
  result.strides = Dims(target.size(), 0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) result.strides[target.rank() - shape.rank() + axis] = strides[axis];
  }
  return result;
}

void copy_strided(const Strided& source, const Strided& target) {
  require(source.shape == target.shape && source.dtype == target.dtype, "cannot copy ", source.dtype, " ",
          source.shape, " to ", target.dtype, " ", target.shape);
  if (source.shape.elements() == 0) return;
  Strided from = source;
  Strided to = target;
  merge_axes(from.shape, {&from.strides, &to.strides});
  to.shape = from.shape;

  const int last = from.shape.rank() - 1;
  const auto contiguous = std::find(from.strides.begin(), from.strides.end(), 1) - from.strides.begin();
  const bool transposes = contiguous < last && from.strides[last] > 1 && to.strides[last] == 1;
  with_word(size_of(from.dtype), [&]<class Word>(Word) {
    if (!transposes) return copy_by_rows<Word>(from, to);
    Dims order = other_axes(last + 1);
    std::swap(order[contiguous], order[last - 1]);
    copy_by_blocks<Word>(from.permuted(order), to.permuted(order));
  });
}

}  // namespace mx
