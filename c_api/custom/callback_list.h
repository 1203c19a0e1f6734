#pragma once

#include "../handles.h"

namespace mx {

/// Runs a callback that returns nonzero for success. Fails with its message, or else says that `what` failed.
void call_host(std::string_view what, FunctionRef<int()> callback);

/// From now on no Delete entry is called: the host language is taking itself apart.
void stop_deleting_callbacks();

/// Owns the functions of an MXCallbackList.
class CallbackList {
 public:
  /// Fails unless the first `required` entries are there.
  CallbackList(const MXCallbackList& list, int required, int delete_index);
  ~CallbackList();
  CallbackList(const CallbackList&) = delete;
  CallbackList& operator=(const CallbackList&) = delete;

  bool has(int index) const { return index < std::ssize(entries_) && entries_[index].function != nullptr; }

  template <class Function, class... Arguments>
  void call(int index, std::string_view what, Arguments... arguments) const {
    const Entry& entry = entries_[index];
    call_host(what, [&] { return reinterpret_cast<Function>(entry.function)(arguments..., entry.state); });
  }

  struct Entry {
    void (*function)();
    void* state;
  };

 private:
  std::vector<Entry> entries_;
  int delete_index_;
};

}  // namespace mx
