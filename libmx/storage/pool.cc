#include "mx/storage/pool.h"

#include <algorithm>
#include <bit>

#include "mx/common/error.h"
#include "mx/profiler/spans.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

namespace mx {

// Eight classes to each doubling, so that rounding up wastes at most an eighth.
MemoryPool::SizeClass& MemoryPool::size_class(size_t bytes) {
  const size_t lines = (std::max<size_t>(bytes, 1) - 1) / memory_alignment;
  const int shift = std::max(0, static_cast<int>(std::bit_width(lines)) - 4);
  SizeClass& found = classes_[(8 * static_cast<size_t>(shift)) + (lines >> shift)];
  found.block_bytes = (((lines >> shift) + 1) << shift) * memory_alignment;
  found.last_use = statistics_.allocations;
  return found;
}

void* MemoryPool::allocate(size_t bytes) {
  require(bytes < (size_t{1} << 62), "out of memory: cannot allocate 2^62 bytes or more");
  const std::lock_guard lock(mutex_);
  SizeClass& sized = size_class(bytes);
  void* memory = nullptr;
  if (sized.blocks.empty()) {
    memory = device_.allocate(sized.block_bytes);
    if (memory == nullptr) {
      shrink_cache_to(0);
      memory = device_.allocate(sized.block_bytes);
    }
    require(memory != nullptr, "out of memory: cannot allocate ", bytes, " bytes");
  } else {
    memory = sized.blocks.back();
    sized.blocks.pop_back();
    statistics_.cached_bytes -= sized.block_bytes;
    ++statistics_.cache_hits;
  }
  // AddressSanitizer must not let a kernel into the rounding, or into a block that waits for reuse.
  ASAN_POISON_MEMORY_REGION(memory, sized.block_bytes);
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  ++statistics_.allocations;
  statistics_.used_bytes += sized.block_bytes;
  statistics_.peak_bytes = std::max(statistics_.peak_bytes, statistics_.used_bytes);
  profiler::note_memory(statistics_.used_bytes, static_cast<int64_t>(sized.block_bytes));
  return memory;
}

void MemoryPool::release(void* memory, size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  SizeClass& sized = size_class(bytes);
  ASAN_POISON_MEMORY_REGION(memory, sized.block_bytes);
  statistics_.used_bytes -= sized.block_bytes;
  profiler::note_memory(statistics_.used_bytes, -static_cast<int64_t>(sized.block_bytes));
  if (sized.block_bytes > cache_limit_) {
    device_.release(memory);
    return;
  }
  shrink_cache_to(cache_limit_ - sized.block_bytes);
  try {
    sized.blocks.push_back(memory);
    statistics_.cached_bytes += sized.block_bytes;
  } catch (const std::bad_alloc&) {
    device_.release(memory);
  }
}

// Drops blocks of the sizes that were used longest ago.
void MemoryPool::shrink_cache_to(size_t bytes) {
  while (statistics_.cached_bytes > bytes) {
    const auto age = [](const SizeClass& sized) { return std::pair(sized.blocks.empty(), sized.last_use); };
    SizeClass& stalest = *std::ranges::min_element(classes_, {}, age);
    device_.release(stalest.blocks.back());
    stalest.blocks.pop_back();
    statistics_.cached_bytes -= stalest.block_bytes;
  }
}

void MemoryPool::empty_cache() {
  const std::lock_guard lock(mutex_);
  shrink_cache_to(0);
}

MemoryStatistics MemoryPool::statistics() {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

}  // namespace mx
