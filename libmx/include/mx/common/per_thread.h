#pragma once

#include <memory>

namespace mx {

/// What `per_thread` keeps for one thread.
struct ThreadObject {
  virtual ~ThreadObject() = default;

  ThreadObject* next = nullptr;
};

/// Destroys `object` when this thread ends, after its thread_local objects; not when the process does.
void keep_for_thread(std::unique_ptr<ThreadObject> object);

/// This thread's result of the lambda `make`, one for each place that calls this. Use it instead of a
/// thread_local with a destructor, which is gone when exit handlers and other destructors call the library.
template <class Make>
auto& per_thread(const Make& make) {
  using Value = decltype(make());
  constinit thread_local Value* current = nullptr;
  struct Kept final : ThreadObject {
    explicit Kept(const Make& make) : value(make()) { current = &value; }
    ~Kept() override { current = nullptr; }

    Value value;
  };
  // `make_unique` would instantiate a `unique_ptr` for each caller, which slows the build.
  if (current == nullptr) [[unlikely]]
    keep_for_thread(std::unique_ptr<ThreadObject>(new Kept(make)));
  return *current;
}

}  // namespace mx
