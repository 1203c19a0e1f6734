#pragma once

#include <cstddef>

#include "mx/common/context.h"

namespace mx {

/// Memory that other processes can map through a file descriptor. It has no name, so none is left behind by
/// a crash, and the size of /dev/shm does not bound it.
class SharedMemory {
 public:
  explicit SharedMemory(size_t bytes);
  /// Maps another's memory. On success it owns `descriptor`, unless a SharedMemory already does.
  SharedMemory(int descriptor, size_t bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  void* data() const { return data_; }
  int descriptor() const { return descriptor_; }

 private:
  void map(bool closes_on_failure);

  size_t bytes_;
  int descriptor_;
  void* data_ = nullptr;
};

/// Where results go whose first input is in `context`: shared memory costs a file descriptor, so only
/// who asks gets it.
inline Context context_for_results(Context context) {
  if (context.type == DeviceType::cpu_shared) context.type = DeviceType::cpu;
  return context;
}

}  // namespace mx
