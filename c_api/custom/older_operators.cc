#include "older_operators.h"

#include <charconv>
#include <set>

#include "mx/common/fork.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace {

/// What both of MXNet's tables start with.
template <class Result, class... Operands>
struct CommonCallbacks {
  using Pass = Result (*)(int count, Operands..., int* tags, void* state);

  Pass forward;
  Pass backward;
  Result (*infer_shape)(int count, int* ranks, int** shapes, void* state);
  Result (*list_outputs)(char*** names, void* state);
  Result (*list_arguments)(char*** names, void* state);
};

/// The place of each callback's state in a table.
enum StateIndex : uint8_t { of_forward, of_backward, of_infer_shape, of_outputs, of_arguments, of_needs };

/// MXNet's NativeOpInfo. Its passes get float32 memory, ranks and shapes, and cannot report a failure.
struct NativeTable : CommonCallbacks<void, float**, int*, unsigned**> {
  std::array<void*, 5> states;
};

/// MXNet's NDArrayOpInfo. Its passes get new handles.
struct ArrayTable : CommonCallbacks<bool, void**> {
  bool (*declare_needs)(const int* out_grad, const int* in_data, const int* out_data, int* count, int** needs,
                        void* state);
  std::array<void*, 6> states;
};

/// Callbacks that all have `table` as their state.
template <class... Functions>
MXCallbackList callbacks_over(void* table, Functions... functions) {
  auto& [entries, states] =
      per_thread([] { return std::pair<std::vector<int (*)()>, std::vector<void*>>(); });
  entries = {reinterpret_cast<int (*)()>(reinterpret_cast<void (*)()>(functions))...};
  states.assign(entries.size(), table);
  return {static_cast<int>(entries.size()), entries.data(), states.data()};
}

template <class Function, class... Arguments>
int has_succeeded(Function function, Arguments... arguments) {
  require(function != nullptr, "the table at `info` lacks a callback");
  if constexpr (std::is_void_v<std::invoke_result_t<Function, Arguments...>>) {
    function(arguments...);
    return 1;
  } else {
    return function(arguments...) ? 1 : 0;
  }
}

int run_pass(ArrayTable::Pass pass, std::span<void*> handles, int* tags, void* state) {
  return has_succeeded(pass, static_cast<int>(handles.size()), handles.data(), tags, state);
}

int run_pass(NativeTable::Pass pass, std::span<void*> handles, const int* tags, void* state) {
  const std::vector<NDArray> arrays = unwrap_arrays(handles.data(), std::ssize(handles), "arrays");
  for (void* handle : handles) free_handle<NDArray>(handle);
  std::vector<NDArray> kept;
  std::vector<std::vector<unsigned>> sizes;
  std::vector<float*> data;
  std::vector<int> ranks;
  std::vector<unsigned*> shapes;
  std::vector<int> given_tags;
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (arrays[index].is_none()) continue;
    // The callback may wait for other arrays, so it runs outside the engine, on arrays that no task holds.
    const NDArray& array = kept.emplace_back(to_storage(arrays[index], StorageType::dense));
    array.wait_to_read();
    if (tags[index] == MX_TAG_OUTPUT || tags[index] == MX_TAG_IN_GRAD) array.wait_to_write();
    data.push_back(array.view().as<float>());
    ranks.push_back(array.shape().rank());
    for (sizes.emplace_back(); const int64_t size : array.shape())
      sizes.back().push_back(narrow<unsigned>(size));
    shapes.push_back(sizes.back().data());
    given_tags.push_back(tags[index]);
  }
  return has_succeeded(pass, static_cast<int>(data.size()), data.data(), ranks.data(), shapes.data(),
                       given_tags.data(), state);
}

/// The callbacks of `Custom`, each of which calls the one in a table.
template <class Table>
struct TableAdapter {
  static const Table& at(void* table) { return *static_cast<const Table*>(table); }

  static int release(void* /*table*/) { return 1; }
  static int list_arguments(char*** names, void* table) {
    return has_succeeded(at(table).list_arguments, names, at(table).states[of_arguments]);
  }
  static int list_outputs(char*** names, void* table) {
    return has_succeeded(at(table).list_outputs, names, at(table).states[of_outputs]);
  }
  static int list_states(char*** /*names*/, void* /*table*/) { return 1; }
  static int infer_shape(int count, int* ranks, int** shapes, void* table) {
    return has_succeeded(at(table).infer_shape, count, ranks, shapes, at(table).states[of_infer_shape]);
  }
  static int infer_type(int count, int* dtypes, void* /*table*/) {
    std::fill_n(dtypes, count, static_cast<int>(DType::float32));
    return 1;
  }
  static int forward(int count, void** handles, int* tags, const int* /*reqs*/, int /*is_train*/,
                     void* table) {
    return run_pass(at(table).forward, std::span(handles, count), tags, at(table).states[of_forward]);
  }
  static int backward(int count, void** handles, int* tags, const int* /*reqs*/, int /*is_train*/,
                      void* table) {
    return run_pass(at(table).backward, std::span(handles, count), tags, at(table).states[of_backward]);
  }
  static int create(const char* /*ctx*/, int /*count*/, unsigned** /*shapes*/, const int* /*ranks*/,
                    const int* /*dtypes*/, MXCallbackList* made, void* table) {
    *made = callbacks_over(table, release, forward, backward);
    return 1;
  }

  static MXCallbackList property(void* table, CustomOpBwdDepFunc declare_needs) {
    return callbacks_over(table, release, list_arguments, list_outputs, list_states, infer_shape,
                          declare_needs, create, infer_type);
  }
};

int declare_array_needs(const int* out_grad, const int* in_data, const int* out_data, int* count, int** needs,
                        void* table) {
  const ArrayTable& own = TableAdapter<ArrayTable>::at(table);
  return has_succeeded(own.declare_needs, out_grad, in_data, out_data, count, needs, own.states[of_needs]);
}

// Property::backward_needs hands over one list in three parts, and there are as many outputs as gradients.
template <bool needs_head_gradients>
int declare_native_needs(const int* out_grad, const int* in_data, const int* out_data, int* count,
                         int** needs, void* /*table*/) {
  const int* first = needs_head_gradients ? out_grad : in_data;
  *needs = const_cast<int*>(first);
  *count = static_cast<int>((out_data - first) + (in_data - out_grad));
  return 1;
}

Mutex trusted_tables_mutex;

std::set<std::pair<std::string, std::string>>& trusted_tables() {
  static auto* const tables = new std::set<std::pair<std::string, std::string>>;
  return *tables;
}

}  // namespace

void trust_callback_table(const Definition& definition, const Attributes& attributes) {
  if (definition.name != "_Native" && definition.name != "_NDArray") return;
  const std::lock_guard lock(trusted_tables_mutex);
  if (const std::string* info = find_attribute(attributes, "info"))
    trusted_tables().emplace(definition.name, *info);
}

MXCallbackList adapt_callback_table(const std::string& operator_name, const std::string& info,
                                    bool needs_head_gradients) {
  const char* digits = info.data() + (info.starts_with("0x") ? 2 : 0);
  uintptr_t address = 0;
  const char* end = info.data() + info.size();
  require(std::from_chars(digits, end, address, 16).ptr == end && address >= 4096 &&
              address % alignof(void*) == 0,
          "info must be the address of a table of callbacks in hexadecimal, not '", info, "'");
  {
    const std::lock_guard lock(trusted_tables_mutex);
    require(trusted_tables().contains({operator_name, info}),
            "info is an address that no symbol of this process was made with; make the symbol again, or use "
            "Custom, which can be saved");
  }
  void* table = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): that is the ABI
  if (operator_name == "_NDArray") return TableAdapter<ArrayTable>::property(table, declare_array_needs);
  return TableAdapter<NativeTable>::property(
      table, needs_head_gradients ? declare_native_needs<true> : declare_native_needs<false>);
}

}  // namespace mx
