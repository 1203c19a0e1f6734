#pragma once

#include <list>
#include <map>
#include <mutex>
#include <utility>

namespace mx {

/// A bounded map, safe for many threads, that forgets the entry used longest ago.
template <class Key, class Value>
class LruCache {
 public:
  /// Each entry takes `size_of(value)` of the capacity. The newest stays even if it takes more than all.
  explicit LruCache(
      size_t capacity, size_t (*size_of)(const Value&) = [](const Value&) { return size_t{1}; })
      : capacity_(capacity), size_of_(size_of) {}

  /// The value for `key`, from `make()` if there is none. `make` runs outside the lock.
  template <class Make>
  Value get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      recent_.splice(recent_.begin(), recent_, found->second.position);
      return found->second.value;
    }
    lock.unlock();
    Value value = make();
    lock.lock();
    if (const auto [entry, is_new] = entries_.try_emplace(key, Entry{value, {}}); is_new) {
      entry->second.position = recent_.insert(recent_.begin(), &entry->first);
      used_ += size_of_(value);
    }
    while (used_ > capacity_ && entries_.size() > 1) {
      const auto oldest = entries_.find(*recent_.back());
      used_ -= size_of_(oldest->second.value);
      entries_.erase(oldest);
      recent_.pop_back();
    }
    return value;
  }

 private:
  struct Entry {
    Value value;
    typename std::list<const Key*>::iterator position;
  };

  size_t capacity_;
  size_t (*size_of_)(const Value&);
  size_t used_ = 0;
  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::list<const Key*> recent_;
};

}  // namespace mx
