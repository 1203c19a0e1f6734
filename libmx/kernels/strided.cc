#include "mx/kernels/strided.h"

#include "axis_walk.h"
#include "mx/common/error.h"
#include "mx/common/parallel.h"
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
    for (int64_t column = begin % length; begin < end; column = 0, from.advance(), to.advance()) {
      const int64_t count = std::min(length - column, end - begin);
      copy_row(reinterpret_cast<const Word*>(source.data) + from.offset() + (column * source.strides[last]),
               source.strides[last],
               reinterpret_cast<Word*>(target.data) + to.offset() + (column * target.strides[last]),
               target.strides[last], count);
      begin += count;
    }
  });
}

// The source is contiguous along the last axis but one, and the target along the last. Bands
// of rows let both use whole cache lines.
template <class Word>
void copy_by_blocks(const Strided& source, const Strided& target) {
  constexpr int64_t block = 16;
  const int outer_rank = source.shape.rank() - 2;
  const int64_t rows = source.shape[outer_rank];
  const int64_t columns = source.shape.back();
  const int64_t source_step = source.strides.back();
  const int64_t target_step = target.strides[outer_rank];
  // With few columns, a longer band spreads the cost of finding it.
  const int64_t band = block * std::clamp<int64_t>(256 / columns, 1, 64);
  const int64_t bands = ceil_div(rows, band);
  parallel_each(
      source.shape.product(0, outer_rank) * bands, band * columns, [=, &source, &target](int64_t item) {
        const int64_t first_row = item % bands * band;
        const int64_t count = std::min(band, rows - first_row);
        const Word* from = reinterpret_cast<const Word*>(source.data) + first_row +
                           AxisWalk(source.shape, source.strides, outer_rank, item / bands).offset();
        Word* to = reinterpret_cast<Word*>(target.data) + (first_row * target_step) +
                   AxisWalk(target.shape, target.strides, outer_rank, item / bands).offset();
        if (sizeof(Word) == sizeof(float) && columns > 4) {
          return vector_kernels().transpose(reinterpret_cast<const float*>(from), source_step, columns, count,
                                            {reinterpret_cast<float*>(to), target_step});
        }
        for (int64_t column = 0; column < columns; ++column) {
          for (int64_t row = 0; row < count; ++row)
            to[(row * target_step) + column] = from[row + (column * source_step)];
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
    Dims order;
    for (int axis = 0; axis <= last; ++axis) order.push_back(axis);
    std::swap(order[contiguous], order[last - 1]);
    copy_by_blocks<Word>(from.permuted(order), to.permuted(order));
  });
}

}  // namespace mx
