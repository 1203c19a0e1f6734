#include <map>

#include "handles.h"
#include "mx/autograd/autograd.h"
#include "mx/common/fork.h"
#include "mx/symbol/absent_operators.h"

using namespace mx;

namespace {

/// What bindings get as the handle of an absent operator. It can be described, and nothing else.
const Definition& stand_in_for(const AbsentOperator& absent) {
  static const auto* const all = [] {
    auto* made = new std::vector<Definition>;
    for (const AbsentOperator& each : absent_operators())
      made->push_back({.name = each.name, .doc = each.explanation});
    return made;
  }();
  return (*all)[&absent - absent_operators().data()];
}

/// The operator that `handle` stands in for, or null.
const AbsentOperator* absent_operator_at(const void* handle) {
  for (const AbsentOperator& absent : absent_operators()) {
    if (&stand_in_for(absent) == handle) return &absent;
  }
  return nullptr;
}

/// Enough for any call to reach the library, and fail there with the reason.
std::vector<Definition::Argument> stand_in_arguments() {
  std::vector<Definition::Argument> arguments(8, {"", "string, optional, default=''", "Not read."});
  for (size_t index = 0; index < arguments.size(); ++index) arguments[index].name = text("arg", index);
  return arguments;
}

const Definition& operator_or_stand_in(const void* handle, const char* name) {
  return absent_operator_at(handle) != nullptr ? *static_cast<const Definition*>(handle)
                                               : unwrap_operator(handle, name);
}

const ReturnedArguments& arguments_of(const Definition& definition) {
  static Mutex mutex;
  static auto* const known = new std::map<const Definition*, ReturnedArguments>;
  const std::lock_guard lock(mutex);
  if (known->contains(&definition)) return known->at(&definition);
  auto all = absent_operator_at(&definition) != nullptr ? stand_in_arguments() : definition.describe();
  // Bindings make parameters of these, and an internal operator may have an input and a setting of one name.
  for (auto each = all.begin(); each != all.end(); ++each) {
    if (std::ranges::count(all.begin(), each, each->name, &Definition::Argument::name) > 0) each->name += '_';
  }
  return known->emplace(&definition, std::move(all)).first->second;
}

// Bindings keep these pointers while they make other calls, so all of this lives for ever.
struct Listing {
  std::vector<const char*> names;
  std::vector<OpHandle> handles;
};

Listing& listing(bool has_absent = true) {
  static Mutex mutex;
  static auto* const known = new std::map<std::pair<const Registry*, bool>, Listing>;
  const Registry& registry = Registry::get();
  const std::lock_guard lock(mutex);
  Listing& made = (*known)[{&registry, has_absent}];
  if (!made.handles.empty()) return made;
  const auto add = [&](const Definition* definition) {
    made.handles.push_back(const_cast<Definition*>(definition));
    made.names.push_back(definition->name.c_str());
    for (const std::string& alias : definition->aliases) made.names.push_back(alias.c_str());
  };
  for (const Definition* definition : registry.definitions()) {
    if (registry.is_public(definition)) add(definition);
  }
  // A plugin may supply an operator that libmx lacks.
  for (const AbsentOperator& absent : absent_operators()) {
    if (has_absent && registry.find(absent.name) == nullptr) add(&stand_in_for(absent));
  }
  std::ranges::sort(made.names, {}, [](const char* name) { return std::string_view(name); });
  return made;
}

}  // namespace

const Definition& mx::unwrap_operator(const void* handle, const char* name) {
  if (Registry::get().is_public(handle)) return *static_cast<const Definition*>(handle);
  if (const AbsentOperator* absent = absent_operator_at(handle)) absent->refuse();
  fail("argument ", name, " must be an operator, as from NNGetOpHandle");
}

int MXListAllOpNames(uint32_t* out_size, const char*** out_array) {
  return guard([&] { give_listing(listing().names, out_size, out_array); });
}

int MXListImplementedOpNames(uint32_t* out_size, const char*** out_array) {
  return guard([&] { give_listing(listing(false).names, out_size, out_array); });
}

int NNListAllOpNames(nn_uint* out_size, const char*** out_array) {
  return MXListAllOpNames(out_size, out_array);
}

int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array) {
  return guard([&] { give_listing(listing().handles, out_size, out_array); });
}

int NNListUniqueOps(nn_uint* out_size, OpHandle** out_array) {
  return MXSymbolListAtomicSymbolCreators(out_size, out_array);
}

int NNGetOpHandle(const char* op_name, OpHandle* op_out) {
  return guard([&] {
    const std::string name = read_text(op_name, "op_name");
    const AbsentOperator* absent =
        Registry::get().find(name) == nullptr ? find_absent_operator(name) : nullptr;
    deref(op_out, "op_out") = const_cast<Definition*>(absent != nullptr ? &stand_in_for(*absent)
                                                                        : &Registry::get().at_public(name));
  });
}

int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name) {
  return guard([&] { deref(name, "name") = operator_or_stand_in(creator, "creator").name.c_str(); });
}

int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name, const char** description,
                                uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type) {
  return guard([&] {
    const Definition& definition = operator_or_stand_in(creator, "creator");
    deref(name, "name") = definition.name.c_str();
    deref(description, "description") = definition.doc.c_str();
    arguments_of(definition).give(num_args, arg_names, arg_type_infos, arg_descriptions);
    deref(key_var_num_args, "key_var_num_args") = definition.count_attribute.c_str();
    if (return_type != nullptr) *return_type = nullptr;
  });
}

int NNGetOpInfo(OpHandle op, const char** real_name, const char** description, nn_uint* num_doc_args,
                const char*** arg_names, const char*** arg_type_infos, const char*** arg_descriptions,
                const char** return_type) {
  const char* counter = nullptr;
  return MXSymbolGetAtomicSymbolInfo(op, real_name, description, num_doc_args, arg_names, arg_type_infos,
                                     arg_descriptions, &counter, return_type);
}

int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                       NDArrayHandle** outputs, int num_params, const char** param_keys,
                       const char** param_vals) {
  return guard([&] {
    const Definition& definition = unwrap_operator(creator, "creator");
    const std::vector<NDArray> arrays = unwrap_arrays(inputs, num_inputs, "inputs");
    const OperatorRef op =
        definition.create_for(read_attributes(param_keys, param_vals, num_params), arrays.size());
    with_outputs(num_outputs, outputs,
                 [&](Arrays& results) { autograd::apply({op, arrays, autograd::is_training()}, results); });
  });
}

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                         NDArrayHandle** outputs, int num_params, const char** param_keys,
                         const char** param_vals, const int** out_stypes) {
  return with_storage_types(num_outputs, outputs, out_stypes, [&] {
    return MXImperativeInvoke(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys,
                              param_vals);
  });
}
