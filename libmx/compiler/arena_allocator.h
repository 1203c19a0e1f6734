#pragma once

#include <cstddef>
#include <map>
#include <set>

namespace mx {

/// Hands out offsets in an arena that grows as needed: best fit, and neighbouring gaps merge.
class ArenaAllocator {
 public:
  size_t allocate(size_t bytes);
  void release(size_t offset, size_t bytes);
  size_t size() const { return size_; }

 private:
  void add_gap(size_t offset, size_t bytes);
  void remove_gap(size_t offset);

  std::map<size_t, size_t> gaps_;                       // offset to length
  std::set<std::pair<size_t, size_t>> gaps_by_length_;  // length and offset
  size_t size_ = 0;
};

}  // namespace mx
