#include "handles.h"
#include "mx/ndarray/sparse.h"
#include "mx/runtime/allocate.h"
#include "shapes.h"

/// \file
/// The ways to make an executor.

using namespace mx;

namespace {

/// Where to report the arrays of a new executor.
struct BindingOutputs {
  uint32_t* num_in_args;
  NDArrayHandle** in_args;
  NDArrayHandle** arg_grads;
  uint32_t* num_aux_states;
  NDArrayHandle** aux_states;
  ExecutorHandle* out;

  void check() const {
    deref(num_in_args, "num_in_args");
    deref(in_args, "in_args");
    deref(arg_grads, "arg_grads");
    deref(num_aux_states, "num_aux_states");
    deref(aux_states, "aux_states");
    deref(out, "out");
  }

  /// `source` is a symbol or a program.
  void give(const auto& source, Context context, const Binding& binding, NewHandles& made) const {
    auto& storage = per_thread([] { return std::array<std::vector<NDArrayHandle>, 3>(); });
    check();
    *out = made.make<Executor>(source, context, binding);
    *num_in_args = binding.arguments.size();
    *in_args = made.make_arrays(binding.arguments, storage[0]);
    *arg_grads = made.make_arrays(binding.gradients, storage[1], Nulls::allowed);
    *num_aux_states = binding.auxiliary.size();
    *aux_states = made.make_arrays(binding.auxiliary, storage[2]);
  }
};

/// One word for all arguments, a list in their order, or a map in which absent names are null.
struct GradRequestSpec {
  uint32_t count;
  const char** names;
  const char** words;

  std::vector<GradRequest> resolve(const std::vector<std::string>& arguments) const {
    std::vector<GradRequest> requests(arguments.size(), GradRequest::null);
    if (count == 0 && names == nullptr && words != nullptr) {
      std::ranges::fill(requests, parse_grad_request(read_text(words[0], "provided_grad_req_types")));
      return requests;
    }
    const std::vector<std::string> given = read_texts(words, count, "provided_grad_req_types");
    if (names == nullptr) {
      require(count == 0 || count == arguments.size(), "there are ", arguments.size(), " arguments, but ",
              count, " gradient requests");
      std::ranges::transform(given, requests.begin(), parse_grad_request);
      return requests;
    }
    std::map<std::string, GradRequest> by_name;
    const std::vector<std::string> keys = read_texts(names, count, "provided_grad_req_names");
    for (uint32_t index = 0; index < count; ++index) by_name[keys[index]] = parse_grad_request(given[index]);
    for (size_t index = 0; index < arguments.size(); ++index) requests[index] = by_name[arguments[index]];
    return requests;
  }
};

/// The table of buffers that executors of one bucketing module share. A length of -1 turns it off.
struct SharedBuffers {
  int* length;
  const char** names;
  NDArrayHandle* handles;
  const char*** updated_names;
  NDArrayHandle** updated_handles;

  bool is_on() const { return length != nullptr && *length >= 0; }

  std::map<std::string, NDArray> read() const {
    const std::vector<std::string> keys = read_texts(names, *length, "shared_buffer_name_list");
    const std::vector<NDArray> arrays = unwrap_arrays(handles, *length, "shared_buffer_handle_list");
    deref(updated_names, "updated_shared_buffer_name_list");
    deref(updated_handles, "updated_shared_buffer_handle_list");
    std::map<std::string, NDArray> table;
    for (size_t index = 0; index < keys.size(); ++index) table[keys[index]] = arrays[index];
    return table;
  }

  void give(const std::map<std::string, NDArray>& table, NewHandles& made) const {
    auto& name_storage = per_thread([] { return ReturnedTexts(); });
    auto& handle_storage = per_thread([] { return std::vector<NDArrayHandle>(); });
    std::vector<std::string> keys;
    std::vector<NDArray> arrays;
    for (const auto& [name, array] : table) {
      keys.push_back(name);
      arrays.push_back(array);
    }
    *length = static_cast<int>(table.size());
    *updated_names = name_storage.set(std::move(keys));
    *updated_handles = made.make_arrays(arrays, handle_storage);
  }
};

ContextGroups read_groups(uint32_t count, const char** names, const int* dev_types, const int* dev_ids) {
  const std::vector<std::string> keys = read_texts(names, count, "the names of the context groups");
  const std::span types = read_list(dev_types, count, "the device types of the context groups");
  const std::span ids = read_list(dev_ids, count, "the device ids of the context groups");
  ContextGroups groups;
  for (uint32_t index = 0; index < count; ++index)
    groups[keys[index]] = Context::from_codes(types[index], ids[index]);
  return groups;
}

/// Codes of -1 are left out.
std::map<std::string, StorageType> read_named_storages(uint32_t count, const char** names, const int* codes) {
  const std::vector<std::string> keys = read_texts(names, count, "provided_arg_stype_names");
  const std::span<const int> list = read_list(codes, count, "provided_arg_stypes");
  std::map<std::string, StorageType> named;
  for (uint32_t index = 0; index < count; ++index) {
    if (list[index] != -1) named[keys[index]] = storage_from_code(list[index]);
  }
  return named;
}

// The 32-bit entry points hand their shapes on to the 64-bit one.
template <class Size>
std::vector<int64_t> widen_shapes(uint32_t count, const uint32_t* starts, const Size* sizes) {
  const std::span<const Size> all = read_list(
      sizes, count == 0 ? 0 : (&deref(starts, "provided_arg_shape_idx"))[count], "provided_arg_shape_data");
  return {all.begin(), all.end()};
}

template <class Size>
int reshape(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id, uint32_t count,
            const char** names, const Size* sizes, const uint32_t* starts, ExecutorHandle shared_exec,
            const BindingOutputs& outputs) {
  return guard([&] {
    const Executor& old = unwrap<Executor>(shared_exec, "shared_exec");
    const ReshapeRequest request{read_named_shapes(count, names, starts, sizes), partial_shaping != 0,
                                 allow_up_sizing != 0};
    NewHandles made;
    outputs.give(old.program(), Context::from_codes(dev_type, dev_id), reshape_binding(old, request), made);
    made.release();
  });
}

/// A handle for each of `arrays`: the one in `held` if that is the array, or else a new one.
std::vector<NDArrayHandle> updated_handles(NDArrayHandle* held, uint32_t count, const char* name,
                                           std::span<const NDArray> arrays, NewHandles& made) {
  require(count == arrays.size(), name, " must have ", arrays.size(), " entries, not ", count);
  std::vector<NDArrayHandle> handles;
  for (NDArrayHandle handle : read_list(held, count, name)) {
    const NDArray& array = arrays[handles.size()];
    if (handle == nullptr || !unwrap<NDArray>(handle, name).is_same_as(array))
      handle = array.is_none() ? nullptr : made.make<NDArray>(array);
    handles.push_back(handle);
  }
  return handles;
}

}  // namespace

int MXExecutorBind(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t len, NDArrayHandle* in_args,
                   NDArrayHandle* arg_grad_store, uint32_t* grad_req_type, uint32_t aux_states_len,
                   NDArrayHandle* aux_states, ExecutorHandle* out) {
  return MXExecutorBindX(symbol_handle, dev_type, dev_id, 0, nullptr, nullptr, nullptr, len, in_args,
                         arg_grad_store, grad_req_type, aux_states_len, aux_states, out);
}

int MXExecutorBindX(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_map_keys,
                    const char** map_keys, const int* map_dev_types, const int* map_dev_ids, uint32_t len,
                    NDArrayHandle* in_args, NDArrayHandle* arg_grad_store, uint32_t* grad_req_type,
                    uint32_t aux_states_len, NDArrayHandle* aux_states, ExecutorHandle* out) {
  return guard([&] {
    const Symbol& symbol = unwrap<Symbol>(symbol_handle, "symbol_handle");
    Binding binding{.arguments = unwrap_arrays(in_args, len, "in_args"),
                    .gradients = unwrap_arrays(arg_grad_store, arg_grad_store == nullptr ? 0 : len,
                                               "arg_grad_store", Nulls::allowed),
                    .auxiliary = unwrap_arrays(aux_states, aux_states_len, "aux_states"),
                    .groups = read_groups(num_map_keys, map_keys, map_dev_types, map_dev_ids)};
    binding.gradients.resize(len);
    for (uint32_t index = 0; index < len; ++index) {
      const bool has_array = !binding.gradients[index].is_none();
      binding.requests.push_back(has_array
                                     ? grad_request_from_code((&deref(grad_req_type, "grad_req_type"))[index])
                                     : GradRequest::null);
    }
    give_new<Executor>(out, symbol, Context::from_codes(dev_type, dev_id), std::move(binding));
  });
}

int MXExecutorBindEX(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_map_keys,
                     const char** map_keys, const int* map_dev_types, const int* map_dev_ids, uint32_t len,
                     NDArrayHandle* in_args, NDArrayHandle* arg_grad_store, uint32_t* grad_req_type,
                     uint32_t aux_states_len, NDArrayHandle* aux_states, ExecutorHandle /*shared_exec*/,
                     ExecutorHandle* out) {
  return MXExecutorBindX(symbol_handle, dev_type, dev_id, num_map_keys, map_keys, map_dev_types, map_dev_ids,
                         len, in_args, arg_grad_store, grad_req_type, aux_states_len, aux_states, out);
}

int MXExecutorSimpleBindEx64(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys, const char** g2c_keys,
    const int* g2c_dev_types, const int* g2c_dev_ids, uint32_t provided_grad_req_list_len,
    const char** provided_grad_req_names, const char** provided_grad_req_types,
    uint32_t num_provided_arg_shapes, const char** provided_arg_shape_names,
    const int64_t* provided_arg_shape_data, const uint32_t* provided_arg_shape_idx,
    uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names, const int* provided_arg_stypes,
    uint32_t num_shared_arg_names, const char** shared_arg_name_list, int* shared_buffer_len,
    const char** shared_buffer_name_list, NDArrayHandle* shared_buffer_handle_list,
    const char*** updated_shared_buffer_name_list, NDArrayHandle** updated_shared_buffer_handle_list,
    uint32_t* num_in_args, NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out) {
  return guard([&] {
    const Symbol& symbol = unwrap<Symbol>(symbol_handle, "symbol_handle");
    const Context context = Context::from_codes(dev_type, dev_id);
    const GradRequestSpec requests{provided_grad_req_list_len, provided_grad_req_names,
                                   provided_grad_req_types};
    BindRequest request{
        read_named_shapes(num_provided_arg_shapes, provided_arg_shape_names, provided_arg_shape_idx,
                          provided_arg_shape_data),
        read_named_dtypes(num_provided_arg_dtypes, provided_arg_dtype_names, provided_arg_dtypes),
        requests.resolve(symbol.variable_names(InputKind::arguments)),
        read_named_storages(num_provided_arg_stypes, provided_arg_stype_names, provided_arg_stypes),
        read_groups(num_g2c_keys, g2c_keys, g2c_dev_types, g2c_dev_ids)};
    if (shared_exec_handle != nullptr)
      request.shared_executor = &unwrap<Executor>(shared_exec_handle, "shared_exec_handle");
    for (const std::string& name :
         read_texts(shared_arg_name_list, num_shared_arg_names, "shared_arg_name_list")) {
      request.shared_arguments.insert(name);
    }
    const SharedBuffers buffers{shared_buffer_len, shared_buffer_name_list, shared_buffer_handle_list,
                                updated_shared_buffer_name_list, updated_shared_buffer_handle_list};
    std::map<std::string, NDArray> table;
    if (buffers.is_on()) request.shared_buffers = &(table = buffers.read());

    const BindingOutputs outputs{num_in_args, in_args, arg_grads, num_aux_states, aux_states, out};
    NewHandles made;
    outputs.give(symbol, context, allocate_binding(symbol, context, request), made);
    if (buffers.is_on()) buffers.give(table, made);
    made.release();
  });
}

int MXExecutorSimpleBind(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys,
                         const char** g2c_keys, const int* g2c_dev_types, const int* g2c_dev_ids,
                         uint32_t provided_grad_req_list_len, const char** provided_grad_req_names,
                         const char** provided_grad_req_types, uint32_t num_provided_arg_shapes,
                         const char** provided_arg_shape_names, const uint32_t* provided_arg_shape_data,
                         const uint32_t* provided_arg_shape_idx, uint32_t num_provided_arg_dtypes,
                         const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
                         uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names,
                         const int* provided_arg_stypes, uint32_t num_shared_arg_names,
                         const char** shared_arg_name_list, int* shared_buffer_len,
                         const char** shared_buffer_name_list, NDArrayHandle* shared_buffer_handle_list,
                         const char*** updated_shared_buffer_name_list,
                         NDArrayHandle** updated_shared_buffer_handle_list, uint32_t* num_in_args,
                         NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
                         NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out) {
  std::vector<int64_t> sizes;
  if (guard([&] {
        sizes = widen_shapes(num_provided_arg_shapes, provided_arg_shape_idx, provided_arg_shape_data);
      }) != 0)
    return -1;
  return MXExecutorSimpleBindEx64(
      symbol_handle, dev_type, dev_id, num_g2c_keys, g2c_keys, g2c_dev_types, g2c_dev_ids,
      provided_grad_req_list_len, provided_grad_req_names, provided_grad_req_types, num_provided_arg_shapes,
      provided_arg_shape_names, sizes.data(), provided_arg_shape_idx, num_provided_arg_dtypes,
      provided_arg_dtype_names, provided_arg_dtypes, num_provided_arg_stypes, provided_arg_stype_names,
      provided_arg_stypes, num_shared_arg_names, shared_arg_name_list, shared_buffer_len,
      shared_buffer_name_list, shared_buffer_handle_list, updated_shared_buffer_name_list,
      updated_shared_buffer_handle_list, num_in_args, in_args, arg_grads, num_aux_states, aux_states,
      shared_exec_handle, out);
}

int MXExecutorSimpleBindEx(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys, const char** g2c_keys,
    const int* g2c_dev_types, const int* g2c_dev_ids, uint32_t provided_grad_req_list_len,
    const char** provided_grad_req_names, const char** provided_grad_req_types,
    uint32_t num_provided_arg_shapes, const char** provided_arg_shape_names,
    const int* provided_arg_shape_data, const uint32_t* provided_arg_shape_idx,
    uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names, const int* provided_arg_stypes,
    uint32_t num_shared_arg_names, const char** shared_arg_name_list, int* shared_buffer_len,
    const char** shared_buffer_name_list, NDArrayHandle* shared_buffer_handle_list,
    const char*** updated_shared_buffer_name_list, NDArrayHandle** updated_shared_buffer_handle_list,
    uint32_t* num_in_args, NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out) {
  std::vector<int64_t> sizes;
  if (guard([&] {
        sizes = widen_shapes(num_provided_arg_shapes, provided_arg_shape_idx, provided_arg_shape_data);
      }) != 0)
    return -1;
  return MXExecutorSimpleBindEx64(
      symbol_handle, dev_type, dev_id, num_g2c_keys, g2c_keys, g2c_dev_types, g2c_dev_ids,
      provided_grad_req_list_len, provided_grad_req_names, provided_grad_req_types, num_provided_arg_shapes,
      provided_arg_shape_names, sizes.data(), provided_arg_shape_idx, num_provided_arg_dtypes,
      provided_arg_dtype_names, provided_arg_dtypes, num_provided_arg_stypes, provided_arg_stype_names,
      provided_arg_stypes, num_shared_arg_names, shared_arg_name_list, shared_buffer_len,
      shared_buffer_name_list, shared_buffer_handle_list, updated_shared_buffer_name_list,
      updated_shared_buffer_handle_list, num_in_args, in_args, arg_grads, num_aux_states, aux_states,
      shared_exec_handle, out);
}

int MXExecutorReshape(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                      uint32_t /*num_map_keys*/, const char** /*map_keys*/, const int* /*map_dev_types*/,
                      const int* /*map_dev_ids*/, uint32_t num_provided_arg_shapes,
                      const char** provided_arg_shape_names, const uint32_t* provided_arg_shape_data,
                      const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args, NDArrayHandle** in_args,
                      NDArrayHandle** arg_grads, uint32_t* num_aux_states, NDArrayHandle** aux_states,
                      ExecutorHandle shared_exec, ExecutorHandle* out) {
  return reshape(partial_shaping, allow_up_sizing, dev_type, dev_id, num_provided_arg_shapes,
                 provided_arg_shape_names, provided_arg_shape_data, provided_arg_shape_idx, shared_exec,
                 {num_in_args, in_args, arg_grads, num_aux_states, aux_states, out});
}

int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                        uint32_t /*num_map_keys*/, const char** /*map_keys*/, const int* /*map_dev_types*/,
                        const int* /*map_dev_ids*/, uint32_t num_provided_arg_shapes,
                        const char** provided_arg_shape_names, const int* provided_arg_shape_data,
                        const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args,
                        NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
                        NDArrayHandle** aux_states, ExecutorHandle shared_exec, ExecutorHandle* out) {
  return reshape(partial_shaping, allow_up_sizing, dev_type, dev_id, num_provided_arg_shapes,
                 provided_arg_shape_names, provided_arg_shape_data, provided_arg_shape_idx, shared_exec,
                 {num_in_args, in_args, arg_grads, num_aux_states, aux_states, out});
}

int MXExecutorReshapeKeeping(ExecutorHandle handle, bool partial_shaping, bool allow_up_sizing,
                             uint32_t num_shapes, const char** names, const uint32_t* shape_starts,
                             const int64_t* sizes, uint32_t len, NDArrayHandle* in_args,
                             NDArrayHandle* arg_grads, uint32_t aux_states_len, NDArrayHandle* aux_states,
                             ExecutorHandle* out) {
  return guard([&] {
    const Executor& old = unwrap<Executor>(handle, "handle");
    Binding binding = reshape_binding(
        old, {read_named_shapes(num_shapes, names, shape_starts, sizes), partial_shaping, allow_up_sizing});
    NewHandles made;
    const auto arguments = updated_handles(in_args, len, "in_args", binding.arguments, made);
    const auto gradients = updated_handles(arg_grads, len, "arg_grads", binding.gradients, made);
    const auto states = updated_handles(aux_states, aux_states_len, "aux_states", binding.auxiliary, made);
    give_new<Executor>(out, old.program(), old.context(), std::move(binding));
    std::ranges::copy(arguments, in_args);
    std::ranges::copy(gradients, arg_grads);
    std::ranges::copy(states, aux_states);
    made.release();
  });
}
