#pragma once

#include <cstddef>
#include <cstdint>

namespace mx::engine {

/// Counts unfinished work, so that a thread can wait for all that began before, however much others add.
/// Not synchronised; the scheduler uses it under its lock.
class Backlog {
 public:
  /// When a piece of work began.
  using Epoch = uint64_t;
  /// For work that every watch waits for.
  static constexpr Epoch always = 0;

  /// Follows the work that is unfinished when it is made.
  class Watch {
   public:
    explicit Watch(Backlog& backlog)
        : backlog_(backlog), epoch_(backlog.now_++), remaining_(backlog.size_), next_(backlog.watches_) {
      backlog.watches_ = this;
    }
    ~Watch() {
      Watch** link = &backlog_.watches_;
      while (*link != nullptr && *link != this) link = &(*link)->next_;
      if (*link == this) *link = next_;
    }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    bool covers(Epoch epoch) const { return epoch <= epoch_; }
    bool is_done() const { return remaining_ == 0; }

   private:
    friend class Backlog;

    Backlog& backlog_;
    Epoch epoch_;
    size_t remaining_;
    Watch* next_;
  };

  Epoch now() const { return now_; }
  size_t size() const { return size_; }

  void add(Epoch epoch) {
    ++size_;
    for (Watch* watch = watches_; watch != nullptr; watch = watch->next_)
      watch->remaining_ += watch->covers(epoch);
  }

  void remove(Epoch epoch) {
    --size_;
    for (Watch* watch = watches_; watch != nullptr; watch = watch->next_)
      watch->remaining_ -= watch->covers(epoch);
  }

  /// For a forked child, which lacks the threads that watch.
  void forget_watches() { watches_ = nullptr; }

 private:
  Epoch now_ = always;
  size_t size_ = 0;
  Watch* watches_ = nullptr;
};

}  // namespace mx::engine
