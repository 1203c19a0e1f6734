#include "handles.h"

namespace mx {
namespace {

const char* describe(const void* kind) {
  const char* description = "a freed handle, or none at all";
  const auto compare = [&](const auto& known) {
    if (&known == kind) description = known.description;
  };
  std::apply([&](const auto&... known) { (compare(known), ...); }, handle_kinds);
  return description;
}

}  // namespace

void fail_on_handle(const void* handle, const void* expected, const char* name) {
  require(handle != nullptr, "argument ", name, " must be ", describe(expected), ", but is NULL");
  const void* actual = nullptr;
  std::memcpy(static_cast<void*>(&actual), handle, sizeof(actual));
  fail("argument ", name, " must be ", describe(expected), ", but is ", describe(actual));
}

std::vector<NDArray> unwrap_arrays(const NDArrayHandle* handles, int64_t count, const char* name,
                                   Nulls nulls) {
  std::vector<NDArray> arrays;
  arrays.reserve(read_list(handles, count, name).size());
  for (NDArrayHandle handle : read_list(handles, count, name)) {
    arrays.push_back(handle == nullptr && nulls == Nulls::allowed ? NDArray()
                                                                  : unwrap<NDArray>(handle, name));
  }
  return arrays;
}

NDArrayHandle* NewHandles::make_arrays(std::span<const NDArray> arrays, std::vector<NDArrayHandle>& storage,
                                       Nulls nulls) {
  storage.clear();
  storage.reserve(arrays.size() + 1);
  for (const NDArray& array : arrays) {
    storage.push_back(array.is_none() && nulls == Nulls::allowed ? nullptr : make<NDArray>(array));
  }
  return storage.data();
}

NDArrayHandle* give_arrays(std::span<const NDArray> arrays, std::vector<NDArrayHandle>& storage) {
  NewHandles made;
  made.make_arrays(arrays, storage);
  made.release();
  return storage.data();
}

void with_outputs(int* num_outputs, NDArrayHandle** outputs, FunctionRef<void(Arrays&)> compute) {
  int& count = deref(num_outputs, "num_outputs");
  NDArrayHandle*& handles = deref(outputs, "outputs");
  Arrays results;
  if (handles == nullptr) {
    auto& storage = per_thread([] { return std::vector<NDArrayHandle>(); });
    compute(results);
    count = static_cast<int>(results.size());
    handles = give_arrays(results, storage);
    return;
  }
  require(count > 0, "num_outputs is ", count,
          ", but *outputs is not NULL; set it to NULL to get new arrays");
  for (NDArrayHandle handle : read_list(handles, count, "outputs"))
    results.push_back(unwrap<NDArray>(handle, "outputs"));
  compute(results);
  for (int index = 0; index < count; ++index) {
    NDArray& target = unwrap<NDArray>(handles[index], "outputs");
    if (target.is_none()) target = results[index];
  }
}

int* give_storage_types(std::span<const NDArrayHandle> handles) {
  auto& types = per_thread([] { return std::vector<int>(); });
  types.clear();
  for (NDArrayHandle handle : handles)
    types.push_back(static_cast<int>(unwrap<NDArray>(handle, "outputs").type().storage));
  return types.data();
}

int with_storage_types(const int* num_outputs, NDArrayHandle* const* outputs, const int** out_stypes,
                       FunctionRef<int()> call) {
  const bool are_new = outputs != nullptr && *outputs == nullptr;
  if (guard([&] { deref(out_stypes, "out_stypes"); }) != 0 || call() != 0) return -1;
  const std::span results(*outputs, *num_outputs);
  const int status = guard([&] { *out_stypes = give_storage_types(results); });
  if (status != 0 && are_new) std::ranges::for_each(results, destroy_handle<NDArray>);
  return status;
}

ReturnedArguments::ReturnedArguments(std::vector<Definition::Argument> arguments)
    : arguments_(std::move(arguments)) {
  for (const Definition::Argument& argument : arguments_) {
    names_.push_back(argument.name.c_str());
    types_.push_back(argument.type_info.c_str());
    docs_.push_back(argument.doc.c_str());
  }
  for (auto* column : {&names_, &types_, &docs_}) column->push_back(nullptr);  // as in ReturnedTexts
}

void ReturnedArguments::give(uint32_t* count, const char*** names, const char*** types,
                             const char*** docs) const {
  deref(count, "num_args") = arguments_.size();
  deref(names, "arg_names") = const_cast<const char**>(names_.data());
  deref(types, "arg_type_infos") = const_cast<const char**>(types_.data());
  deref(docs, "arg_descriptions") = const_cast<const char**>(docs_.data());
}

Attributes read_attributes(const char* const* keys, const char* const* values, int64_t count) {
  const std::span key_list = read_list(keys, count, "keys");
  const std::span value_list = read_list(values, count, "vals");
  Attributes attributes;
  for (size_t index = 0; index < key_list.size(); ++index) {
    attributes.emplace_back(&deref(key_list[index], "keys[i]"), &deref(value_list[index], "vals[i]"));
  }
  return attributes;
}

}  // namespace mx
