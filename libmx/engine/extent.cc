#include "mx/engine/extent.h"

namespace mx::engine {

Extent Extent::trimmed(Extent part) const {
  if (part.begin <= begin) return {std::max(begin, part.end), end};
  if (part.end >= end) return {begin, std::min(end, part.begin)};
  return *this;
}

void ByteSet::add(Extent extent) noexcept {
  if (extent.is_empty()) return;
  remove(extent);
  try {
    extents_.push_back(extent);
  } catch (const std::bad_alloc&) {
    extents_.back() = Extent();
  }
}

void ByteSet::remove(Extent extent) noexcept {
  for (size_t index = extents_.size(); index-- > 0;) {
    const Extent old = extents_[index];
    if (!old.overlaps(extent)) continue;
    if (old.begin < extent.begin && extent.end < old.end) {
      try {
        extents_.push_back({extent.end, old.end});
      } catch (const std::bad_alloc&) {
        continue;
      }
      extents_[index].end = extent.begin;
    } else {
      extents_[index] = old.trimmed(extent);
      if (extents_[index].is_empty()) extents_.erase_at(index);
    }
  }
}

}  // namespace mx::engine
