#pragma once

#include <cstring>
#include <memory>
#include <tuple>

#include "boundary.h"
#include "mx/graph/registry.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

class AtomicFile;
class Symbol;
class Executor;
class CachedOp;
class Model;
struct PredictorState;
struct FloatArrayList;
class PreparedOp;
struct PackedObject;
namespace profiler {
class Probe;
}
namespace kvstore {
class KVStore;
}

namespace io {
class DataIterator;
class RecordReader;
class RecordWriter;
}  // namespace io

template <class T>
struct HandleKind {
  const char* description;
};

inline constexpr std::tuple handle_kinds = {
    HandleKind<NDArray>{"an NDArray"},
    HandleKind<Symbol>{"a Symbol"},
    HandleKind<Executor>{"an Executor"},
    HandleKind<PredictorState>{"a Predictor"},
    HandleKind<FloatArrayList>{"an NDList"},
    HandleKind<CachedOp>{"a CachedOp"},
    HandleKind<PreparedOp>{"a PreparedOp"},
    HandleKind<profiler::Probe>{"an object of the profiler"},
    HandleKind<io::DataIterator>{"a DataIter"},
    HandleKind<io::RecordReader>{"a RecordIO reader"},
    HandleKind<io::RecordWriter>{"a RecordIO writer"},
    HandleKind<AtomicFile>{"a staged file"},
    HandleKind<kvstore::KVStore>{"a KVStore"},
    HandleKind<Model>{"a Model"},
    HandleKind<PackedObject>{"an integer or a tuple for a packed function"},
};

/// Every handle starts with the address of its kind, so that one of the wrong kind is an error, not a crash.
template <class T>
inline constexpr const void* kind_of = &std::get<HandleKind<T>>(handle_kinds);

template <class T>
struct Box {
  template <class... Args>
  explicit Box(std::in_place_t /*tag*/, Args&&... args) : value(std::forward<Args>(args)...) {}

  const void* volatile kind = kind_of<T>;  // volatile: the store before deletion must happen
  T value;
};

[[noreturn]] void fail_on_handle(const void* handle, const void* expected, const char* name);

template <class T>
T& unwrap(void* handle, const char* name) {
  const void* kind = nullptr;
  if (handle != nullptr) std::memcpy(static_cast<void*>(&kind), handle, sizeof(kind));
  if (kind != kind_of<T>) [[unlikely]]
    fail_on_handle(handle, kind_of<T>, name);
  return static_cast<Box<T>*>(handle)->value;
}

/// A new handle, which the caller frees.
template <class T, class... Args>
void* make_handle(Args&&... args) {
  return new Box<T>(std::in_place, std::forward<Args>(args)...);
}

/// Stores a new handle for `value` in `*out`.
template <class T>
void give(T value, void** out, const char* name = "out") {
  void*& target = deref(out, name);
  target = make_handle<T>(std::move(value));
}

/// The same for an object that is made in its place, once `out` has been checked.
template <class T, class... Args>
void give_new(void** out, Args&&... args) {
  void*& target = deref(out, "out");
  target = make_handle<T>(std::forward<Args>(args)...);
}

template <class T>
void destroy_handle(void* handle) noexcept {
  auto* box = static_cast<Box<T>*>(handle);
  box->kind = nullptr;
  delete box;
}

template <class T>
int free_handle(void* handle, const char* function = __builtin_FUNCTION()) {
  const auto destroy = [&] {
    if (handle == nullptr) return;
    unwrap<T>(handle, "handle");
    destroy_handle<T>(handle);
  };
  return guard(destroy, function);
}

/// Whether a list of array handles may hold NULL, which then stands for a none array.
enum class Nulls : uint8_t { refused, allowed };

std::vector<NDArray> unwrap_arrays(const NDArrayHandle* handles, int64_t count, const char* name,
                                   Nulls nulls = Nulls::refused);

/// For a call that returns several handles. If it fails before `release`, those made so far are freed.
class NewHandles {
 public:
  template <class T, class... Args>
  void* make(Args&&... args) {
    Owner owner(make_handle<T>(std::forward<Args>(args)...), destroy_handle<T>);
    owners_.push_back(std::move(owner));
    return owners_.back().get();
  }

  /// Handles for `arrays` in `storage`, whose data is returned. With Nulls::allowed, none arrays give NULL.
  NDArrayHandle* make_arrays(std::span<const NDArray> arrays, std::vector<NDArrayHandle>& storage,
                             Nulls nulls = Nulls::refused);

  /// Leaves the handles to the caller.
  void release() {
    for (Owner& owner : owners_) std::ignore = owner.release();
  }

 private:
  using Owner = std::unique_ptr<void, void (*)(void*)>;
  SmallVector<Owner, 4> owners_;
};

/// `NewHandles::make_arrays` as the last step of a call.
NDArrayHandle* give_arrays(std::span<const NDArray> arrays, std::vector<NDArrayHandle>& storage);

/// The convention for results: if `*outputs` is NULL they get new handles; otherwise it holds
/// `*num_outputs` handles to write to. `compute` gets no arrays in the first case.
void with_outputs(int* num_outputs, NDArrayHandle** outputs, FunctionRef<void(Arrays&)> compute);

/// The storage type of each array, valid until this thread's next call.
int* give_storage_types(std::span<const NDArrayHandle> handles);

/// The "Ex" form of a call that follows that convention: it also reports the results' storage types.
int with_storage_types(const int* num_outputs, NDArrayHandle* const* outputs, const int** out_stypes,
                       FunctionRef<int()> call);

/// The arguments of an operator, an iterator or a function, as three arrays of strings. Bindings keep those
/// while they make other calls, so each of these must live for ever.
class ReturnedArguments {
 public:
  explicit ReturnedArguments(std::vector<Definition::Argument> arguments);
  void give(uint32_t* count, const char*** names, const char*** types, const char*** docs) const;

 private:
  std::vector<Definition::Argument> arguments_;
  std::vector<const char*> names_;
  std::vector<const char*> types_;
  std::vector<const char*> docs_;
};

const Definition& unwrap_operator(const void* handle, const char* name);

Attributes read_attributes(const char* const* keys, const char* const* values, int64_t count);

}  // namespace mx
