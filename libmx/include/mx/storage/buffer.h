#pragma once

#include <utility>

#include "mx/storage/device.h"

namespace mx {

/// Uninitialised memory from a device's pool, returned on destruction.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t bytes, Context context = {});
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  void* data() const { return data_; }

 private:
  MemoryPool* pool_ = nullptr;
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace mx
