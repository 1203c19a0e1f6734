#pragma once

#include <mx/c_api.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "allocator.h"

/// \file
/// A small C++ binding that frees its handles whatever fails. Only the library's allocations can be failed.

namespace client {

/// A call has returned -1.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Ends the process unless `condition` holds.
void expect(bool condition, std::string_view what);

template <class... Parameters, class... Arguments>
void call(int (*function)(Parameters...), Arguments... arguments) {
  allocator::expose_this_thread(true);
  const int status = function(static_cast<Parameters>(arguments)...);
  allocator::expose_this_thread(false);
  if (status == 0) return;
  expect(status == -1 && *MXGetLastError() != '\0', "a failure gives -1 and a message");
  throw Refusal(MXGetLastError());
}

/// Runs `body`, and tells whether the library has accepted all of it.
template <class Body>
bool accepts(const Body& body) {
  try {
    body();
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

using Handle = std::shared_ptr<void>;
using Handles = std::vector<Handle>;
using Sizes = std::vector<int64_t>;

Handle own(void* handle, int (*free)(void*));
Handles own_arrays(NDArrayHandle* handles, size_t count);
std::vector<void*> borrow(const Handles& handles);

/// The handle that `function` stores in its last argument.
template <class Function, class... Arguments>
Handle create(int (*free)(void*), Function function, Arguments... arguments) {
  void* handle = nullptr;
  call(function, arguments..., &handle);
  return own(handle, free);
}

/// Lines of "key=value", as the two lists that the ABI takes.
class Settings {
 public:
  Settings(const char* lines = "") : Settings(std::string_view(lines)) {}
  explicit Settings(std::string_view lines);

  int size() const { return static_cast<int>(keys_.size()); }
  std::vector<const char*> keys() const;
  std::vector<const char*> values() const;

 private:
  std::vector<std::string> keys_;
  std::vector<std::string> values_;
};

std::vector<std::string_view> split(std::string_view whole, std::string_view separator);

/// The results go to `outputs` if there are any.
Handles invoke(const std::string& op, const Handles& inputs, const Settings& settings = {},
               const Handles& outputs = {});

Sizes shape_of(const Handle& array);
/// As a double, which cannot overflow.
double element_count(std::span<const int64_t> shape);

/// An array of float64 that repeats `values`.
Handle array_of(const Sizes& shape, std::span<const double> values);
/// Overwrites an array of any type with `values`, repeated.
void fill(const Handle& array, std::span<const double> values);
/// The array in the form in which it is saved. This waits for it.
std::string bytes_of(const Handle& array);

/// Gives the array a gradient, and returns that.
Handle attach_gradient(const Handle& array);

/// This thread records for autograd while one exists.
class Recording {
 public:
  explicit Recording(bool is_training);
  ~Recording();
};

struct Executor {
  /// Allocates by the shapes that the symbol's variables carry.
  Executor(const Handle& symbol, const char* gradient_request);
  Handles outputs() const;

  Handle handle;
  Handles arguments;
  Handles gradients;
  Handles states;
};

Handle create_iterator(std::string_view name, const Settings& settings);

/// The data and the label of the next batch, or nothing at the end.
Handles next_batch(const Handle& iterator);

/// Waits for all work, drops its failures, and returns the memory that arrays still hold.
uint64_t settle();

}  // namespace client
