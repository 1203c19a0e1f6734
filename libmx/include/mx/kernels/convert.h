#pragma once

#include <optional>

#include "mx/common/tensor.h"
#include "mx/resource/scratch.h"

namespace mx {

/// Converts `count` elements on this thread. Floats round to the nearest even value, and towards
/// zero when they become integers; NaN becomes 0; integers wrap.
void convert_elements(const void* source, DType from, void* target, DType to, int64_t count);

/// Copies between views with as many elements, converting if the dtypes differ. Threaded.
void copy(const View& source, const View& target);

/// Sets every element. Threaded.
void fill(const View& target, double value);

/// The elements of `view` as `T`: borrowed if they already are, otherwise a converted copy.
template <class T>
class ReadAs {
 public:
  explicit ReadAs(const View& view) : data_(view.as<T>()) {
    if (view.dtype == dtype_of<T>) return;
    data_ = converted_.emplace(view.elements()).data();
    copy(view, view_of(data_, view.shape));
  }

  const T* data() const { return data_; }
  const T& operator[](int64_t index) const { return data_[index]; }

 private:
  const T* data_;
  std::optional<Scratch<T>> converted_;
};

}  // namespace mx
