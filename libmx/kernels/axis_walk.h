#pragma once

#include <cstring>
#include <initializer_list>

#include "mx/common/shape.h"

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

  void advance() {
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
    for (int64_t index = 0; index < count; ++index) target[index * target_step] = source[index * source_step];
  }
}

}  // namespace mx
