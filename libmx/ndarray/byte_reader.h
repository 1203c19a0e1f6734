#pragma once

#include <cstring>
#include <string_view>

#include "mx/common/error.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// Reads little-endian values from bytes that may be cut off or damaged.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, size_t position = 0) : bytes_(bytes) { take(position); }

  std::string_view take(size_t count) {
    require(count <= remaining(), "the data is cut off or damaged: it ends after ", bytes_.size(),
            " bytes, but ", static_cast<double>(count), " more are needed at byte ", position_);
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  template <class T>
  T read() {
    T value;
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  /// The bytes are there before the array is allocated.
  NDArray read_array(const TensorType& type) {
    require(type.is_known(), "an array has the negative shape ", type.shape);
    const std::string_view values = take(type.bytes());
    NDArray array(type);
    array.copy_from_host(values.data(), type.shape.elements());
    return array;
  }

  size_t remaining() const { return bytes_.size() - position_; }

 private:
  std::string_view bytes_;
  size_t position_ = 0;
};

}  // namespace mx
