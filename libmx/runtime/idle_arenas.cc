#include "idle_arenas.h"

#include <utility>

namespace mx {

// Here and below, arrays are freed outside the lock.
NDArray IdleArenas::take(size_t bytes) {
  for (Idle& place : idle_) {
    std::unique_lock lock(mutex_);
    const Idle idle = std::exchange(place, {});
    lock.unlock();
    if (idle.arena.is_none() || idle.arena.type().bytes() < bytes) continue;
    // Threads must not wait for each other's passes.
    if (idle.thread == std::this_thread::get_id() || engine::is_whole(*idle.arena.variable()))
      return idle.arena;
    lock.lock();
    if (place.arena.is_none()) place = idle;
  }
  NDArray arena({{static_cast<int64_t>(bytes)}, DType::uint8});
  arena.variable()->set_holds_results(true);
  return arena;
}

void IdleArenas::put(NDArray arena) noexcept {
  Idle moving{std::move(arena), std::this_thread::get_id()};
  const std::lock_guard lock(mutex_);
  for (Idle& place : idle_) {
    if (!moving.arena.is_none()) std::swap(place, moving);
  }
}

void IdleArenas::take_all_from(IdleArenas& other) {
  std::unique_lock lock(other.mutex_);
  const auto [newer, older] = std::exchange(other.idle_, {});
  lock.unlock();
  put(older.arena);
  put(newer.arena);
}

}  // namespace mx
