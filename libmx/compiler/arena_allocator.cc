#include "arena_allocator.h"

#include "mx/common/error.h"
#include "mx/storage/device.h"

namespace mx {
namespace {

size_t aligned(size_t bytes) { return (bytes + memory_alignment - 1) / memory_alignment * memory_alignment; }

}  // namespace

size_t ArenaAllocator::allocate(size_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) return 0;
  if (const auto fit = gaps_by_length_.lower_bound({bytes, 0}); fit != gaps_by_length_.end()) {
    const auto [length, offset] = *fit;
    remove_gap(offset);
    if (length > bytes) add_gap(offset + bytes, length - bytes);
    return offset;
  }
  size_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    remove_gap(offset);
  }
  size_ = offset + bytes;
  require(size_ < (size_t{1} << 62), "the graph needs 2^62 bytes of memory or more");
  return offset;
}

void ArenaAllocator::release(size_t offset, size_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) return;
  if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
    bytes += after->second;
    remove_gap(after->first);
  }
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    const auto [start, length] = *--before;
    if (start + length == offset) {
      remove_gap(start);
      offset = start;
      bytes += length;
    }
  }
  add_gap(offset, bytes);
}

void ArenaAllocator::add_gap(size_t offset, size_t bytes) {
  gaps_.emplace(offset, bytes);
  gaps_by_length_.emplace(bytes, offset);
}

void ArenaAllocator::remove_gap(size_t offset) {
  gaps_by_length_.erase({gaps_.at(offset), offset});
  gaps_.erase(offset);
}

}  // namespace mx
