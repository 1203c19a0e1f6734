#include "idle_arenas.h"

#include <utility>

namespace mx {
namespace {

constexpr size_t most_idle = 8;

size_t bytes_of(const IdleArenas::Arena& arena) { return arena.memory.type().bytes(); }

}  // namespace

IdleArenas::Loan IdleArenas::lend(size_t bytes, bool keeps) {
  // It takes no memory until it is used.
  Loan loan = {{NDArray({{static_cast<int64_t>(bytes)}, DType::uint8})}};
  loan.front().memory.variable()->set_holds_results(true);
  if (bytes < least_bytes) return loan;

  const auto fits = [&](const Arena& arena) {
    // Threads must not wait for each other's passes.
    return bytes_of(arena) >= bytes && (!keeps || bytes_of(arena) / 2 <= bytes) &&
           (arena.last_user == std::this_thread::get_id() || engine::is_whole(*arena.memory.variable()));
  };
  Loan dropped;  // outside the lock
  const std::lock_guard lock(mutex_);
  if (const auto found = std::ranges::find_if(idle_, fits); found != idle_.end()) {
    dropped.swap(loan);
    loan.splice(loan.end(), idle_, found);
  } else {
    owned_bytes_ += bytes;
  }
  lent_bytes_ += bytes_of(loan.front());
  peak_bytes_ = std::max(peak_bytes_, lent_bytes_);
  while (owned_bytes_ > peak_bytes_) {
    owned_bytes_ -= bytes_of(idle_.back());
    dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
  }
  return loan;
}

void IdleArenas::take_back(Loan loan) noexcept {
  if (loan.empty() || bytes_of(loan.front()) < least_bytes) return;
  loan.front().last_user = std::this_thread::get_id();
  const std::lock_guard lock(mutex_);
  lent_bytes_ -= bytes_of(loan.front());
  idle_.splice(idle_.begin(), loan);
  if (idle_.size() <= most_idle) return;
  owned_bytes_ -= bytes_of(idle_.back());
  loan.splice(loan.end(), idle_, std::prev(idle_.end()));
}

void IdleArenas::take_all_from(IdleArenas& other) {
  std::unique_lock others_lock(other.mutex_);
  Loan taken = std::exchange(other.idle_, {});
  const size_t bytes = std::exchange(other.owned_bytes_, other.lent_bytes_) - other.lent_bytes_;
  others_lock.unlock();
  const std::lock_guard lock(mutex_);
  idle_.splice(idle_.begin(), taken);
  owned_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes);
}

}  // namespace mx
