#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "mx/c_api.h"
#include "mx/common/error.h"
#include "mx/common/per_thread.h"
#include "mx/profiler/spans.h"

/// \file
/// What every entry point needs: exceptions become -1, and pointers are checked by name.

namespace mx {

void set_last_error(const char* message, const char* prefix = "MXNetError: ") noexcept;

template <class Body>
int guard(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    const profiler::ApiSpan span(function);
    body();
    return 0;
  } catch (const std::exception& error) {
    set_last_error(reason_of(error));
  } catch (...) {
    set_last_error("a callback threw an exception of an unknown type");
  }
  return -1;
}

/// What `pointer` points at. Fails if it is NULL.
template <class T>
T& deref(T* pointer, const char* name) {
  require(pointer != nullptr, "argument ", name, " is NULL");
  return *pointer;
}

inline std::string read_text(const char* pointer, const char* name) { return &deref(pointer, name); }

/// An array from the caller. It may be NULL if it is empty.
template <class T>
std::span<T> read_list(T* items, int64_t count, const char* name) {
  require(count >= 0, "the length of ", name, " is negative: ", count);
  return {count == 0 ? items : &deref(items, name), static_cast<size_t>(count)};
}

std::vector<std::string> read_texts(const char* const* items, int64_t count, const char* name);

/// `value` as a smaller integer. Fails if it does not fit.
template <class Narrow>
Narrow narrow(int64_t value) {
  require(static_cast<int64_t>(static_cast<Narrow>(value)) == value, "the size ", value,
          " does not fit this function's integers; use its 64-bit form");
  return static_cast<Narrow>(value);
}

/// Hands over the text that the lambda `make` returns. It stays valid until this thread calls again from the
/// same place.
template <class Make>
void give_text(const char** out, const char* name, const Make& make) {
  std::string& kept = per_thread([] { return std::string(); });
  kept = make();
  deref(out, name) = kept.c_str();
}

/// Hands over a list that lives for ever.
template <class Items, class Count>
void give_listing(Items& items, Count* out_size, typename Items::value_type** out_array) {
  deref(out_size, "out_size") = items.size();
  deref(out_array, "out_array") = items.data();
}

/// Strings handed to the caller. Each entry point keeps its own in a thread_local, so that they
/// stay valid until the same thread calls the same function again.
class ReturnedTexts {
 public:
  /// Returns the array of pointers.
  const char** set(std::vector<std::string> texts);
  /// Also stores its length in `*count`, and the array in `*out`.
  void give(std::vector<std::string> texts, uint32_t* count, const char*** out);

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

}  // namespace mx
