#pragma once

#include <cstddef>
#include <cstdint>

namespace mx {

/// Starts to load the `bytes` that begin `ahead` bytes after `data` into the cache. They need not exist.
/// Inlined, or the compiler may drop the call as having no effect.
[[gnu::always_inline]] inline void prefetch(const void* data, size_t bytes, int64_t ahead = 0) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(data) + ahead;
  for (size_t offset = 0; offset < bytes; offset += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(first + offset));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace mx
