#include "callback_list.h"

#include <atomic>
#include <memory>
#include <utility>

#include "../host.h"
#include "mx/common/interrupt.h"
#include "mx/engine/engine.h"

namespace mx {
namespace {

// A task may hold the last reference to a tape. Its Delete entries wait here for the next callback.
struct Postponed {
  CallbackList::Entry entry;
  Postponed* next;
};

constinit std::atomic<Postponed*> postponed = nullptr;
constinit std::atomic<bool> is_deleting = true;

void call_delete(const CallbackList::Entry& entry) {
  if (is_deleting) enter_host([&] { reinterpret_cast<CustomOpDelFunc>(entry.function)(entry.state); });
}

void delete_postponed() {
  for (Postponed* next = postponed.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Postponed> item(std::exchange(next, next->next));
    call_delete(item->entry);
  }
}

}  // namespace

void call_host(std::string_view what, FunctionRef<int()> callback) {
  delete_postponed();
  const std::string earlier = MXGetLastError();
  set_last_error("", "");
  if (enter_host(callback) != 0) {
    set_last_error(earlier.c_str(), "");
    // An interrupt may have cut the callback short where it could not report that.
    if (!engine::is_in_task()) check_for_interrupt_now();
    return;
  }
  std::string_view message = MXGetLastError();
  if (constexpr std::string_view kind = "MXNetError: "; message.starts_with(kind))
    message.remove_prefix(kind.size());
  fail(what, " failed", message.empty() ? "" : ": ", message);
}

void stop_deleting_callbacks() { is_deleting = false; }

CallbackList::CallbackList(const MXCallbackList& list, int required, int delete_index)
    : delete_index_(delete_index) {
  delete_postponed();
  require(list.num_callbacks >= required, "the list has ", list.num_callbacks, " callbacks, but needs ",
          required);
  const auto functions = read_list(list.callbacks, list.num_callbacks, "callbacks");
  const auto states = read_list(list.contexts, list.num_callbacks, "contexts");
  for (int index = 0; index < list.num_callbacks; ++index) {
    entries_.push_back({reinterpret_cast<void (*)()>(functions[index]), states[index]});
    require(index >= required || has(index), "callback ", index, " is NULL");
  }
}

CallbackList::~CallbackList() {
  if (!engine::is_in_task()) {
    call_delete(entries_[delete_index_]);
  } else if (auto* item = new (std::nothrow) Postponed{entries_[delete_index_], postponed}) {
    while (!postponed.compare_exchange_weak(item->next, item)) {
    }
  }
}

}  // namespace mx
