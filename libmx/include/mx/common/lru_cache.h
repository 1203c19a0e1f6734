#pragma once

#include <functional>
#include <list>
#include <unordered_map>
#include <utility>

#include "mx/common/fork.h"

namespace mx {

/// A bounded map, safe for many threads, that forgets the entry used longest ago.
template <class Key, class Value, class Hash = std::hash<Key>>
class LruCache {
 public:
  /// Each entry takes `size_of(value)` of the capacity. The newest stays even if it takes more than all.
  explicit LruCache(
      size_t capacity, size_t (*size_of)(const Value&) = [](const Value&) { return size_t{1}; })
      : capacity_(capacity), size_of_(size_of) {}

  /// The value for `key`. If there is none, it comes from `make()`, and stays unless `is_lasting` objects.
  /// Values are made and destroyed outside the lock.
  template <class Make>
  Value get(const Key& key, const Make& make, bool (*is_lasting)(const Value&) = nullptr) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = positions_.find(key); found != positions_.end()) {
        recent_.splice(recent_.begin(), recent_, found->second);
        return found->second->value;
      }
    }
    Value value = make();
    if (is_lasting != nullptr && !is_lasting(value)) return value;
    Entries outside{{key, value}};
    const std::lock_guard lock(mutex_);
    // The only step here that can fail comes first.
    if (!positions_.try_emplace(outside.front().key, outside.begin()).second) return value;
    recent_.splice(recent_.begin(), outside);
    used_ += size_of_(value);
    while (used_ > capacity_ && recent_.size() > 1) {
      outside.splice(outside.begin(), recent_, std::prev(recent_.end()));
      used_ -= size_of_(outside.front().value);
      positions_.erase(outside.front().key);
    }
    return value;
  }

 private:
  struct Entry {
    Key key;
    Value value;
  };
  using Entries = std::list<Entry>;

  size_t capacity_;
  size_t (*size_of_)(const Value&);
  size_t used_ = 0;
  Mutex mutex_;
  Entries recent_;  // the most recently used first
  std::unordered_map<std::reference_wrapper<const Key>, typename Entries::iterator, Hash, std::equal_to<Key>>
      positions_;
};

}  // namespace mx
