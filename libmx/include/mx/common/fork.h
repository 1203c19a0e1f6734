#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

/// \file
/// A forked child inherits memory, but only the thread that forked. So before a fork the library's own
/// threads come to rest, and then all threads leave the places where shared state is in mid-change.

namespace mx {

/// No other thread forks between these two. Pairs may nest. In between, a thread must not use the engine, or
/// call the host language, whose lock the forking thread may hold; freeing a graph can do so.
/// The initialisation of every function-local static counts as such a pair.
void delay_forks() noexcept;
void allow_forks() noexcept;

/// Such a pair around a scope.
struct ForkDelay {
  ForkDelay() { delay_forks(); }
  ~ForkDelay() { allow_forks(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// A mutex that delays forks while it is held, so that a child never finds it locked.
class Mutex {
 public:
  void lock() {
    delay_forks();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    allow_forks();
  }

 private:
  std::mutex mutex_;
};

/// A recursive mutex that may be held across anything, since a child takes it from a holder that it lacks.
/// What it guards must be whole at any fork: change it inside a ForkDelay.
class CallMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<uint32_t> holder_ = 0;
  int depth_ = 0;
};

/// For a library that has just been loaded: its fork handlers will not run while another thread forks, whose
/// child would inherit the locks that they hold.
void serialise_fork_handlers() noexcept;

/// Those that must act on a fork, in the order in which they prepare for it.
enum class ForkStage : uint8_t { iterators, engine, profiler };

/// A global of this type runs its functions at each fork. Any may be null.
struct ForkHandlers {
  using Handler = void (*)();

  ForkHandlers(ForkStage stage, Handler before_fork, Handler parent, Handler child) noexcept;

  Handler before;
  Handler in_parent;
  Handler in_child;
};

}  // namespace mx
