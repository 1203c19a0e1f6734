#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "mx/common/fork.h"
#include "mx/storage/device.h"

namespace mx {

struct MemoryStatistics {
  size_t used_bytes = 0;    ///< Handed out and not yet returned.
  size_t peak_bytes = 0;    ///< The most that `used_bytes` has been.
  size_t cached_bytes = 0;  ///< Returned, and kept for reuse.
  uint64_t allocations = 0;
  uint64_t cache_hits = 0;
};

/// Keeps freed blocks for reuse, up to a limit, since fresh memory costs a page fault every 4 KiB. A large
/// request may get a cached block of up to twice its size. The cache follows the size of the job: the pool
/// drops blocks before it grows beyond three times the peak of the used bytes, plus 16 MiB.
class MemoryPool {
 public:
  MemoryPool(Device& device, size_t cache_limit) : device_(device), cache_limit_(cache_limit) {}
  ~MemoryPool() { empty_cache(); }

  /// Fails, with the size, if the device is out of memory.
  void* allocate(size_t bytes);
  /// `bytes` is what `allocate` was asked for.
  void release(void* memory, size_t bytes) noexcept;
  void empty_cache();
  MemoryStatistics statistics();

 private:
  struct SizeClass {
    size_t block_bytes = 0;
    uint64_t last_use = 0;
    std::vector<void*> blocks;
  };

  SizeClass& size_class(size_t bytes);
  void* take_cached(SizeClass& wanted);
  void* take_fresh(SizeClass& wanted);
  void drop_block(SizeClass& sized);
  void shrink_cache_to(size_t bytes);

  Device& device_;
  size_t cache_limit_;
  Mutex mutex_;
  std::array<SizeClass, 512> classes_;
  std::map<void*, SizeClass*> oversized_;  // blocks in use for a request of a smaller class
  MemoryStatistics statistics_;
};

}  // namespace mx
