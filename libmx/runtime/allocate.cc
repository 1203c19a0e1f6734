#include "mx/runtime/allocate.h"

#include "mx/common/error.h"
#include "mx/compiler/storage_types.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace {

// The arrays of an executor by name; gradients are called "grad of NAME".
std::map<std::string, NDArray> arrays_by_name(const Executor& executor) {
  std::map<std::string, NDArray> arrays;
  const std::vector<std::string> arguments = executor.symbol().variable_names(InputKind::arguments);
  for (size_t index = 0; index < arguments.size(); ++index) {
    arrays[arguments[index]] = executor.binding().arguments[index];
    arrays["grad of " + arguments[index]] = executor.binding().gradients[index];
  }
  const std::vector<std::string> states = executor.symbol().variable_names(InputKind::auxiliary);
  for (size_t index = 0; index < states.size(); ++index)
    arrays[states[index]] = executor.binding().auxiliary[index];
  return arrays;
}

class Allocator {
 public:
  Allocator(Context context, const BindRequest& request) : context_(context), request_(request) {
    if (request.shared_executor != nullptr) lent_ = arrays_by_name(*request.shared_executor);
  }

  NDArray array_for(const Node& variable, const std::string& name, const TensorType& type,
                    bool is_parameter) {
    const Context context = context_of_group(variable, request_.groups).value_or(context_);
    if (is_parameter) {
      const NDArray& lent = lent_[name];
      if (lent.is_none()) return zeros(type, context);
      require(lent.type() == type, name, " must be ", type, ", but the shared executor has ", lent.type());
      return lent;
    }
    if (request_.shared_buffers == nullptr) return zeros(type, context);
    NDArray& buffer = (*request_.shared_buffers)[name];
    if (type.storage != StorageType::dense) {
      if (buffer.is_none() || buffer.type() != type) buffer = zeros(type, context);
      return buffer;
    }
    const bool fits = !buffer.is_none() && !buffer.is_sparse() && buffer.dtype() == type.dtype &&
                      buffer.type().bytes() >= type.bytes();
    if (!fits) buffer = zeros(type, context);
    return buffer.reshaped(type.shape);
  }

 private:
  Context context_;
  const BindRequest& request_;
  std::map<std::string, NDArray> lent_;
};

void set_shapes(TypeInference& types, const std::map<std::string, Shape>& shapes) {
  for (const auto& [name, shape] : shapes) {
    for (TensorType* type : types.named(name)) type->shape = shape;
  }
}

// The storage of each variable, and of its gradient.
std::map<const Node*, std::pair<StorageType, StorageType>> choose_storage(TypeInference& types,
                                                                          const BindRequest& request) {
  for (const auto& [name, storage] : request.storages) types.named(name);  // fails on a misspelt one
  const std::vector<NodeRef> variables = types.topology().variables(InputKind::all);
  std::vector<StorageType> own;
  for (const NodeRef& variable : variables) {
    const auto given = request.storages.find(variable->name);
    own.push_back(given == request.storages.end() ? tagged_storage(*variable) : given->second);
  }
  const bool has_gradients =
      std::ranges::any_of(request.requests, [](GradRequest each) { return each != GradRequest::null; });
  const StorageTypes found = infer_storage(types, own, has_gradients);
  std::map<const Node*, std::pair<StorageType, StorageType>> chosen;
  for (size_t index = 0; index < variables.size(); ++index)
    chosen[variables[index].get()] = {own[index], found.gradients[index]};
  return chosen;
}

NDArray reshape_array(const NDArray& old, const std::string& name, const Shape& shape,
                      const ReshapeRequest& request) {
  if (old.is_none() || old.shape() == shape) return old;
  require(request.may_change_others || request.shapes.contains(name), name, " would change from shape ",
          old.shape(), " to ", shape, "; give its shape too, or set partial_shaping to allow that");
  if (old.is_sparse()) return zeros({shape, old.dtype(), old.storage()}, old.context());
  if (shape.elements() <= old.shape().elements()) return old.reshaped(shape);
  require(request.may_grow, name, " would grow from shape ", old.shape(), " to ", shape,
          "; set allow_up_sizing to allow that");
  return zeros({shape, old.dtype()}, old.context());
}

// The types of the variables: as they are, but for those that `shapes` names and those that must follow suit.
std::vector<TensorType> reshaped_types(const Program& program, std::span<NDArray* const> arrays,
                                       const std::map<std::string, Shape>& shapes) {
  const std::vector<NodeRef> variables = program.topology().variables(InputKind::all);
  std::vector<TensorType> found;
  std::set<std::string_view> named;
  for (const NodeRef& variable : variables) {
    TensorType& type = found.emplace_back(arrays[found.size()]->type());
    const auto given = shapes.find(variable->name);
    if (given == shapes.end()) continue;
    type.shape = given->second;
    named.insert(variable->name);
  }
  // As a rule, nothing else has to change.
  if (named.size() == shapes.size() && std::ranges::all_of(found, &TensorType::is_known) &&
      program.accepts(found))
    return found;

  TypeInference types = program.start_inference();
  set_shapes(types, shapes);
  types.infer_shapes();
  // What the new shapes do not determine stays as it is.
  for (size_t index = 0; index < variables.size(); ++index) {
    TensorType& type = types.type(*variables[index]);
    type.dtype = arrays[index]->dtype();
    if (type.shape.is_known() || types.topology().is_auxiliary(*variables[index])) continue;
    type.shape = arrays[index]->shape();
    types.infer_shapes_from(*variables[index]);
  }
  types.complete();
  for (size_t index = 0; index < variables.size(); ++index) found[index] = types.type(*variables[index]);
  return found;
}

}  // namespace

Binding allocate_binding(const Symbol& symbol, Context context, const BindRequest& request) {
  TypeInference types(symbol);
  set_shapes(types, request.shapes);
  for (const auto& [name, dtype] : request.dtypes) {
    for (TensorType* type : types.named(name)) type->dtype = dtype;
  }
  types.complete();

  const auto storages = choose_storage(types, request);
  Allocator allocator(context, request);
  const std::vector<NodeRef> arguments = types.topology().variables(InputKind::arguments);
  Binding binding{.requests = request.requests, .groups = request.groups};
  binding.requests.resize(arguments.size(), GradRequest::null);
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& name = arguments[index]->name;
    const TensorType& type = types.type(*arguments[index]);
    const auto [own, of_gradient] = storages.at(arguments[index].get());
    const bool is_shared = request.shared_arguments.contains(name);
    const bool has_gradient = binding.requests[index] != GradRequest::null;
    binding.arguments.push_back(
        allocator.array_for(*arguments[index], name, with_storage(type, own), is_shared));
    binding.gradients.push_back(has_gradient ? allocator.array_for(*arguments[index], "grad of " + name,
                                                                   with_storage(type, of_gradient), is_shared)
                                             : NDArray());
  }
  for (const NodeRef& state : types.topology().variables(InputKind::auxiliary)) {
    const TensorType type = with_storage(types.type(*state), storages.at(state.get()).first);
    binding.auxiliary.push_back(allocator.array_for(*state, state->name, type, true));
  }
  return binding;
}

Binding reshape_binding(const Executor& executor, const ReshapeRequest& request) {
  Binding binding = executor.binding();
  const Topology& topology = executor.program()->topology();
  const std::vector<NodeRef> variables = topology.variables(InputKind::all);
  std::vector<NDArray*> arrays;
  auto argument = binding.arguments.begin();
  auto state = binding.auxiliary.begin();
  for (const NodeRef& variable : variables)
    arrays.push_back(&*(topology.is_auxiliary(*variable) ? state : argument)++);

  const std::vector<TensorType> types = reshaped_types(*executor.program(), arrays, request.shapes);
  auto gradient = binding.gradients.begin();
  for (size_t index = 0; index < variables.size(); ++index) {
    const auto reshape = [&](NDArray& array) {
      array = reshape_array(array, variables[index]->name, types[index].shape, request);
    };
    reshape(*arrays[index]);
    if (!topology.is_auxiliary(*variables[index])) reshape(*gradient++);
  }
  return binding;
}

GradRequest parse_grad_request(std::string_view word) {
  if (word == "null") return GradRequest::null;
  if (word == "add") return GradRequest::add;
  require(word == "write", "a gradient request must be null, write or add, not '", word, "'");
  return GradRequest::write;
}

GradRequest grad_request_from_code(int64_t code) {
  require(code >= 0 && code <= 3, "a gradient request must be 0 (null), 1 (write) or 3 (add), not ", code);
  constexpr int64_t write_in_place = 2;
  return code == write_in_place ? GradRequest::write : static_cast<GradRequest>(code);
}

}  // namespace mx
