#pragma once

#include <span>

#include "mx/graph/graph.h"
#include "mx/kernels/convert.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

/// One operator applied to arrays.
struct Invocation {
  const OperatorRef& op;
  std::span<const NDArray> inputs;
  bool is_training = false;
  /// Lets a view operator return a view. Otherwise every result has storage of its own.
  bool may_alias = false;
  /// The operator that the user called, if this is part of its expansion. Messages name that one.
  const Definition* origin = nullptr;

  const Definition& called() const { return origin == nullptr ? op->definition() : *origin; }
};

/// Runs one kernel or view; autograd passes one that also records it.
/// `outputs` has an entry for each output. Those that are none get created.
using KernelRunner = FunctionRef<void(const Invocation&, Arrays& outputs)>;

/// The plain KernelRunner: checks types at once, and queues the arithmetic.
void run_kernel(const Invocation& call, Arrays& outputs);
inline constexpr auto plain_runner = [](const Invocation& call, Arrays& outputs) {
  run_kernel(call, outputs);
};

/// Applies any operator. `outputs` is empty, or has an entry for each visible output, or for each
/// output. Results go into those that are not none, which may be inputs too.
void invoke(const Invocation& call, Arrays& outputs, KernelRunner runner);
void invoke(const Invocation& call, Arrays& outputs);

/// The first output of the operator `name`, written to `output` unless that is none.
NDArray invoke(std::string_view name, std::span<const NDArray> inputs, Attributes attributes = {},
               NDArray output = {});

/// Runs the steps of `graph` one by one, and frees each temporary after its last use. Inputs that no
/// step reads may be none. `outputs` is as for a KernelRunner; with `may_alias`, new ones may share
/// storage with inputs and with each other.
void evaluate(const Graph& graph, Arrays inputs, Arrays& outputs, KernelRunner runner,
              bool may_alias = false);
void evaluate(const Graph& graph, Arrays inputs, Arrays& outputs);

/// An array of zeros.
NDArray zeros(const TensorType& type, Context context);

/// What to hand to the engine for work that touches `bytes` bytes.
struct WorkSize {
  size_t bytes = 0;
  bool is_heavy = false;
  bool is_awaited = false;  ///< The caller will probably wait for it, and so gains nothing from a worker.

  /// Handing it to a worker and back would take a good part of its time.
  bool is_small() const { return bytes <= size_t{is_awaited ? 16U : 4U} << 20; }
  engine::Demand demand() const {
    return {is_heavy || bytes > (size_t{256} << 10) ? engine::Lane::team : engine::Lane::serial, bytes};
  }
};

/// Runs `task` at once if it is small and nothing is in its way. Otherwise it queues what `make_lasting`
/// gives, which is the same task with copies of all that it needs.
template <class Task, class MakeLasting>
void submit(Task& task, const MakeLasting& make_lasting, const engine::Access& access, WorkSize size,
            size_t new_bytes) {
  if (size.is_small() && engine::try_run_here(task, access, size.demand())) return;
  engine::push(make_lasting(), access, size.demand(), new_bytes);
}

/// For a task that has such copies.
template <class Task>
void submit(Task task, const engine::Access& access, WorkSize size, size_t new_bytes = 0) {
  submit(task, [&] { return std::move(task); }, access, size, new_bytes);
}

/// Waits for the array, and converts its elements.
template <class T>
std::vector<T> numbers_in(const NDArray& array) {
  std::vector<T> numbers(array.shape().elements());
  array.read([&](const View& values) { copy(values, view_of(numbers.data(), values.shape)); });
  return numbers;
}

/// The start of the key for a cache of what `op` comes to.
std::string operator_key(const Operator& op, bool is_training);

}  // namespace mx
