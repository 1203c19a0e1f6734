#pragma once

#include <algorithm>

#include "byte_source.h"
#include "mx/common/error.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// Reads little-endian values from bytes that may be cut off or damaged.
class ByteReader {
 public:
  explicit ByteReader(ByteSource& source, uint64_t position = 0) : source_(source) { skip(position); }

  /// Returns where they start.
  uint64_t skip(uint64_t count) {
    require(count <= remaining(), "the data is cut off or damaged: it ends after ", source_.size(),
            " bytes, but ", static_cast<double>(count), " more are needed at byte ", position_);
    position_ += count;
    return position_ - count;
  }

  std::string take(uint64_t count) {
    const uint64_t start = skip(count);
    std::string bytes(count, '\0');
    source_.read(start, bytes.data(), count);
    return bytes;
  }

  std::string take_at_most(uint64_t count) { return take(std::min(count, remaining())); }

  template <class T>
  T read() {
    T value;
    source_.read(skip(sizeof(T)), reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  /// The bytes are there before the array is allocated. No task has seen the result.
  NDArray read_array(const TensorType& type) {
    require(type.is_known(), "an array has the negative shape ", type.shape);
    const uint64_t start = skip(type.bytes());
    NDArray array(type);
    source_.read(start, array.view().as<char>(), type.bytes());
    return array;
  }

  uint64_t position() const { return position_; }
  uint64_t remaining() const { return source_.size() - position_; }

 private:
  ByteSource& source_;
  uint64_t position_ = 0;
};

}  // namespace mx
