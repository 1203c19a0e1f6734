#pragma once

#include <cstddef>

#include "mx/common/context.h"

namespace mx {

class MemoryPool;

/// The alignment of all array memory: one cache line, and the widest vector.
inline constexpr size_t memory_alignment = 64;

/// What differs between kinds of hardware, below the pool, the planner and the engine.
class Device {
 public:
  virtual ~Device() = default;

  /// Aligned memory, or null if there is none left.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) = 0;
  virtual void copy_from_host(void* target, const void* source, size_t bytes) = 0;
  virtual void copy_to_host(void* target, const void* source, size_t bytes) = 0;
  virtual MemoryPool& pool() = 0;
};

/// The device behind `context`. All CPU contexts share one. Fails if this build has none.
Device& device_for(Context context);

}  // namespace mx
