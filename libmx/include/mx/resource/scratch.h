#pragma once

#include <span>

#include "mx/common/tensor.h"
#include "mx/storage/buffer.h"

namespace mx {

/// Uninitialised working memory for a kernel, from the pool.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : buffer_(checked_product(count, sizeof(T))), count_(count) {}

  T* data() const { return static_cast<T*>(buffer_.data()); }
  T* begin() const { return data(); }
  T* end() const { return data() + count_; }
  int64_t size() const { return count_; }
  T& operator[](int64_t index) const { return data()[index]; }
  View view(const Shape& shape) const { return view_of(data(), shape); }

 private:
  Buffer buffer_;
  int64_t count_;
};

/// A temporary array for a kernel, of a dtype known only at run time.
class ScratchView : public View {
 public:
  ScratchView(const Shape& sizes, DType type)
      : View{nullptr, sizes, type}, buffer_(TensorType{sizes, type}.bytes()) {
    data = buffer_.data();
  }

 private:
  Buffer buffer_;
};

}  // namespace mx
