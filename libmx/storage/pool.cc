#include "mx/storage/pool.h"

#include <algorithm>
#include <bit>
#include <span>

#include "mx/common/error.h"
#include "mx/profiler/spans.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

namespace mx {
namespace {

// Rounding up to a class wastes at most an eighth.
constexpr size_t classes_per_doubling = 8;
// Large blocks have a page to spare. A packed weight is a little larger than the plain one, whose size is
// often the last of its class, and can then reuse its block.
constexpr size_t least_with_spare = size_t{1} << 20;
constexpr size_t spare_bytes = 4096;
// Smaller blocks have too few pages to be worth a search, or the waste.
constexpr size_t least_oversized_request = size_t{128} << 10;
// A loop's blocks add up to more than its peak, since each phase has sizes of its own.
constexpr size_t most_peaks_held = 3;
// However small the job is, the cache may hold this much.
constexpr size_t least_cache_room = size_t{16} << 20;

}  // namespace

MemoryPool::SizeClass& MemoryPool::size_class(size_t bytes) {
  if (bytes > least_with_spare) bytes = std::max(least_with_spare, bytes - spare_bytes);
  const size_t lines = (std::max<size_t>(bytes, 1) - 1) / memory_alignment;
  const int shift = std::max(0, static_cast<int>(std::bit_width(lines)) - 4);
  SizeClass& found = classes_[(classes_per_doubling * static_cast<size_t>(shift)) + (lines >> shift)];
  found.block_bytes = (((lines >> shift) + 1) << shift) * memory_alignment;
  if (found.block_bytes >= least_with_spare) found.block_bytes += spare_bytes;
  found.last_use = statistics_.allocations;
  return found;
}

void* MemoryPool::take_cached(SizeClass& wanted) {
  const size_t choices = wanted.block_bytes < least_oversized_request ? 1 : 1 + classes_per_doubling;
  for (SizeClass& sized : std::span(&wanted, choices)) {
    if (sized.blocks.empty()) continue;
    void* const memory = sized.blocks.back();
    if (&sized != &wanted) oversized_[memory] = &sized;
    sized.blocks.pop_back();
    sized.last_use = statistics_.allocations;
    statistics_.cached_bytes -= sized.block_bytes;
    ++statistics_.cache_hits;
    return memory;
  }
  return nullptr;
}

// Only here does the pool grow, so a loop that always finds its blocks never loses one.
void* MemoryPool::take_fresh(SizeClass& wanted) {
  // The new block can do the job of a somewhat smaller one, so sizes that creep up leave no trail of blocks.
  const size_t choices = wanted.block_bytes < 2 * least_oversized_request ? 0 : classes_per_doubling;
  for (size_t below = 1; below <= choices; ++below) {
    SizeClass& smaller = *(&wanted - below);
    if (smaller.blocks.empty()) continue;
    drop_block(smaller);
    break;
  }
  const size_t used = statistics_.used_bytes + wanted.block_bytes;
  shrink_cache_to((most_peaks_held * std::max(statistics_.peak_bytes, used)) - used + least_cache_room);
  if (void* const memory = device_.allocate(wanted.block_bytes)) return memory;
  shrink_cache_to(0);
  return device_.allocate(wanted.block_bytes);
}

void* MemoryPool::allocate(size_t bytes) {
  require(bytes < (size_t{1} << 62), "out of memory: cannot allocate 2^62 bytes or more");
  const std::lock_guard lock(mutex_);
  SizeClass& sized = size_class(bytes);
  void* memory = take_cached(sized);
  if (memory == nullptr) memory = take_fresh(sized);
  require(memory != nullptr, "out of memory: cannot allocate ", bytes, " bytes");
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
  SizeClass& wanted = size_class(bytes);
  ASAN_POISON_MEMORY_REGION(memory, wanted.block_bytes);
  statistics_.used_bytes -= wanted.block_bytes;
  profiler::note_memory(statistics_.used_bytes, -static_cast<int64_t>(wanted.block_bytes));
  const auto oversized = oversized_.extract(memory);
  SizeClass& sized = oversized ? *oversized.mapped() : wanted;
  sized.last_use = wanted.last_use;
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
    drop_block(*std::ranges::min_element(classes_, {}, age));
  }
}

void MemoryPool::drop_block(SizeClass& sized) {
  device_.release(sized.blocks.back());
  sized.blocks.pop_back();
  statistics_.cached_bytes -= sized.block_bytes;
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
