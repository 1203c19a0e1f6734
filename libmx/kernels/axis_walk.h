#pragma once

#include <cstring>
#include <initializer_list>

#include "mx/common/shape.h"
#include "mx/kernels/prefetch.h"

namespace mx {

/// Drops axes of size one, and joins neighbours that are contiguous under every list of strides.
/// At least one axis remains.
inline void merge_axes(Shape& shape, std::initializer_list<Dims*> all_strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool continues_last =
        kept > 0 && std::all_of(all_strides.begin(), all_strides.end(), [&](const Dims* strides) {
          return (*strides)[kept - 1] == (*strides)[axis] * shape[axis];
        });
    if (continues_last) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    for (Dims* strides : all_strides) (*strides)[kept - 1] = (*strides)[axis];
  }
  shape.resize(kept);
  for (Dims* strides : all_strides) strides->resize(kept);
  if (kept > 0) return;
  shape.push_back(1);
  for (Dims* strides : all_strides) strides->push_back(1);
}

/// The offset, in elements, of successive positions in the first `rank` axes of a strided array.
class AxisWalk {
 public:
  AxisWalk(const Shape& shape, const Dims& strides, int rank, int64_t start)
      : shape_(shape), strides_(strides), position_(rank) {
    for (int axis = rank - 1; axis >= 0 && start > 0; --axis) {
      position_[axis] = start % shape[axis];
      offset_ += position_[axis] * strides[axis];
      start /= shape[axis];
    }
  }

  int64_t offset() const { return offset_; }

  /// The positions that are left on the last of the axes, this one included, and the step between them.
  int64_t left() const { return position_.empty() ? 1 : shape_[position_.size() - 1] - position_.back(); }
  int64_t step() const { return position_.empty() ? 0 : strides_[position_.size() - 1]; }

  /// `count` is at most `left()`.
  void advance(int64_t count) {
    if (count > 1) {
      offset_ += (count - 1) * step();
      position_.back() += count - 1;
    }
    for (size_t axis = position_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) return;
      offset_ -= position_[axis] * strides_[axis];
      position_[axis] = 0;
    }
  }

 private:
  const Shape& shape_;
  const Dims& strides_;
  Dims position_;
  int64_t offset_ = 0;
};

/// Calls `visit` with an unsigned integer of `bytes` bytes: moving data needs no more of its type.
template <class Visitor>
void with_word(size_t bytes, const Visitor& visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

template <class Word>
void copy_row(const Word* source, int64_t source_step, Word* target, int64_t target_step, int64_t count) {
  if (source_step == 1 && target_step == 1) {
    std::memcpy(target, source, count * sizeof(Word));
  } else if (source_step == 0 && target_step == 1) {
    std::fill_n(target, count, *source);
  } else {
#pragma GCC unroll 4
    for (int64_t index = 0; index < count; ++index) target[index * target_step] = source[index * source_step];
  }
}

/// Elements that lie `step` apart, in rows that lie `row_step` apart.
template <class Word>
struct SteppedRows {
  Word* data;
  int64_t row_step;
  int64_t step;
};

template <class Word>
void copy_rows(SteppedRows<const Word> from, SteppedRows<Word> to, int64_t rows, int64_t length) {
  if (from.row_step == 0 && to.step == 1 && to.row_step == length) {
    // One row is repeated, so what has been written can be doubled, while it is in the cache.
    copy_row(from.data, from.step, to.data, 1, length);
    const int64_t most = ceil_div(2048, length);
    for (int64_t done = 1, more = 0; done < rows; done += more) {
      more = std::min({done, most, rows - done});
      std::memcpy(to.data + (done * length), to.data, more * length * sizeof(Word));
    }
  } else if (length < 8 && rows > length) {
    // Short rows go by columns, a band at a time.
    constexpr int64_t band = 256;
    for (int64_t row = 0; row < rows; row += band) {
      for (int64_t column = 0; column < length; ++column)
        copy_row(from.data + (row * from.row_step) + (column * from.step), from.row_step,
                 to.data + (row * to.row_step) + (column * to.step), to.row_step, std::min(band, rows - row));
    }
  } else {
    // The processor does not foresee short rows that lie far apart.
    const auto bytes = static_cast<int64_t>(length * sizeof(Word));
    const bool is_scattered = from.step == 1 && bytes >= 64 && bytes <= 1024 && from.row_step >= 2 * length;
    for (int64_t row = 0; row < rows; ++row) {
      const Word* source = from.data + (row * from.row_step);
      if (is_scattered) prefetch(source, bytes, 8 * from.row_step * sizeof(Word));
      copy_row(source, from.step, to.data + (row * to.row_step), to.step, length);
    }
  }
}

}  // namespace mx
