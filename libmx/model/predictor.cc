#include "mx/model/predictor.h"

#include "mx/common/error.h"
#include "mx/kernels/convert.h"
#include "mx/model/variable_roles.h"
#include "mx/ndarray/invoke.h"

namespace mx {
namespace {

std::map<std::string, NDArray> parameters_in(const ArrayList& saved) {
  std::map<std::string, NDArray> parameters;
  for (size_t index = 0; index < saved.names.size(); ++index) {
    const std::string& name = saved.names[index];
    if (saved.arrays[index].is_none()) continue;
    if (name.starts_with("arg:") || name.starts_with("aux:")) {
      parameters[name.substr(4)] = saved.arrays[index];
    } else {
      parameters.try_emplace(name, saved.arrays[index]);
    }
  }
  return parameters;
}

// `shape`, with the new size on each axis where it had the old size of an input that changes.
Shape resized_like(Shape shape, const std::map<std::string, Shape>& old_shapes,
                   const std::map<std::string, Shape>& new_shapes) {
  for (const auto& [name, after] : new_shapes) {
    const auto before = old_shapes.find(name);
    if (before == old_shapes.end()) continue;
    for (int axis = 0; axis < std::min({shape.rank(), before->second.rank(), after.rank()}); ++axis) {
      if (shape[axis] == before->second[axis]) shape[axis] = after[axis];
    }
  }
  return shape;
}

NDArray cast_to(const NDArray& array, DType dtype) {
  return array.dtype() == dtype ? array : invoke("Cast", {&array, 1}, {{"dtype", dtype}});
}

// Between float32 and integers, a value that changes would be another id or class.
NDArray cast_exactly(const NDArray& array, DType dtype) {
  NDArray result = cast_to(array, dtype);
  if (array.dtype() == dtype || (is_floating(array.dtype()) && is_floating(dtype))) return result;
  const auto numbers_of = [](const NDArray& source) {
    std::vector<double> numbers(source.shape().elements());
    source.read([&](const View& values) { copy(values, view_of(numbers.data(), values.shape)); });
    return numbers;
  };
  const std::vector<double> before = numbers_of(array);
  const std::vector<double> after = numbers_of(result);
  if (const auto changed = std::ranges::mismatch(before, after).in1; changed != before.end())
    fail(dtype, " cannot hold ", *changed,
         "; to use buffers of other dtypes than float32, name those in MXPredCreateEx");
  return result;
}

}  // namespace

Predictor::Predictor(const Symbol& symbol, const ArrayList& saved, Context context, BindRequest inputs)
    : Predictor(symbol, parameters_in(saved), context, std::move(inputs)) {}

Predictor::Predictor(const Symbol& symbol, std::map<std::string, NDArray> parameters, Context context,
                     BindRequest inputs)
    : parameters_(std::move(parameters)),
      inputs_(std::move(inputs)),
      argument_names_(symbol.variable_names(InputKind::arguments)) {
  TypeInference types(symbol);
  const std::vector<NodeRef> variables = types.topology().variables(InputKind::all);
  // Callers name the inputs of the whole model even when they ask for part of it.
  for (const NodeRef& variable : variables) {
    TensorType& type = types.type(*variable);
    if (inputs_.shapes.contains(variable->name)) {
      type.shape = inputs_.shapes[variable->name];
      parameters_.erase(variable->name);
    }
    if (inputs_.dtypes.contains(variable->name)) type.dtype = inputs_.dtypes[variable->name];
  }
  // Saved arrays only settle what the inputs leave open: old files hold (1, n) where (n) is meant,
  // and some checkpoints hold a label of the batch size they were trained with.
  types.infer_shapes();
  types.infer_dtypes();
  for (const NodeRef& variable : variables) {
    const auto saved = parameters_.find(variable->name);
    if (saved == parameters_.end()) continue;
    TensorType& type = types.type(*variable);
    if (!type.shape.is_known()) type.shape = saved->second.shape();
    if (type.dtype == DType::unknown) type.dtype = saved->second.dtype();
  }
  try {
    types.complete();
  } catch (const Error&) {
    for (const auto& [name, shape] : inputs_.shapes)
      types.named(name);  // a misspelt input is the better message
    throw;
  }

  const std::vector<Role> roles = variable_roles(symbol, types.topology(), {});
  std::vector<std::string> missing;
  Binding binding;
  for (const NodeRef& variable : variables) {
    const TensorType& type = types.type(*variable);
    const auto saved = parameters_.find(variable->name);
    const Role role = roles[types.topology().index(*variable)];
    NDArray array;
    if (saved == parameters_.end()) {
      const bool is_named = inputs_.shapes.contains(variable->name);
      if (!is_named && (role == Role::parameter || role == Role::auxiliary))
        missing.push_back(variable->name);
      if (!is_named && role == Role::input) unset_.insert(variable->name);
      array = zeros(type, context);
    } else if (!differ_only_in_unit_axes(saved->second.shape(), type.shape)) {
      require(role == Role::label, "parameter ", variable->name, " has shape ", saved->second.shape(),
              ", but the inputs need ", type.shape);
      array = zeros(type, context);
    } else {
      saved->second = cast_to(saved->second, type.dtype);
      array = saved->second.reshaped(type.shape);
    }
    (types.topology().is_auxiliary(*variable) ? binding.auxiliary : binding.arguments).push_back(array);
  }
  require(missing.empty(), "the parameters lack ", name_list(missing),
          "; to set one as an input, name it with its shape");
  binding.gradients.resize(binding.arguments.size());
  binding.requests.resize(binding.arguments.size(), GradRequest::null);
  executor_ = std::make_unique<Executor>(symbol, context, std::move(binding));
}

Predictor Predictor::reshaped(const std::map<std::string, Shape>& shapes) const {
  BindRequest inputs = inputs_;
  TypeInference types(executor_->symbol());
  for (const auto& [name, shape] : shapes) {
    for (TensorType* type : types.named(name)) type->shape = inputs.shapes[name] = shape;
  }
  // An input that follows from the new shapes, as a label does, does not keep its old one.
  types.infer_shapes();
  for (const NodeRef& variable : types.topology().variables(InputKind::arguments)) {
    const Shape& implied = types.type(*variable).shape;
    if (inputs.shapes.contains(variable->name) && implied.is_known()) inputs.shapes[variable->name] = implied;
  }
  // Nothing implies the shape of a label that is reshaped before its use.
  BindRequest resized = inputs;
  for (auto& [name, shape] : resized.shapes) {
    if (!shapes.contains(name)) shape = resized_like(shape, inputs_.shapes, shapes);
  }
  try {
    return {executor_->symbol(), parameters_, executor_->context(), inputs};
  } catch (const Error&) {
    if (resized.shapes == inputs.shapes) throw;
  }
  return {executor_->symbol(), parameters_, executor_->context(), std::move(resized)};
}

void Predictor::set_input(const std::string& name, const void* values, size_t count) {
  const auto found = std::ranges::find(argument_names_, name);
  if (found == argument_names_.end())
    fail("there is no input '", name, "'; the inputs are ", name_list(argument_names_));
  const NDArray& input = executor_->binding().arguments[found - argument_names_.begin()];
  at_place([&] { return text("input ", name); },
           [&] {
             if (input.dtype() == DType::float32 || inputs_.dtypes.contains(name))
               return input.copy_from_host(values, count);
             const NDArray given({input.shape(), DType::float32});
             given.copy_from_host(values, count);
             const NDArray converted = cast_exactly(given, input.dtype());
             invoke("_copyto", {&converted, 1}, {}, input);
           });
  unset_.erase(name);
}

void Predictor::check_inputs_are_set() const {
  if (!unset_.empty())
    fail(*unset_.begin(), " is not among the parameters, and has not been set as an input");
}

const NDArray& Predictor::output(size_t index) const {
  const std::vector<NDArray>& outputs = executor_->outputs();
  require(index < outputs.size(), "output ", index, " is out of range: the model has ", outputs.size());
  return outputs[index];
}

DType Predictor::output_dtype(size_t index) const {
  const DType own = output(index).dtype();
  const auto is_float32 = [](const auto& named) { return named.second == DType::float32; };
  return std::ranges::all_of(inputs_.dtypes, is_float32) ? DType::float32 : own;
}

void Predictor::copy_output(size_t index, void* values, size_t count) const {
  cast_exactly(output(index), output_dtype(index)).copy_to_host(values, count);
}

Symbol select_layers(const Symbol& symbol, std::span<const std::string> names) {
  const Symbol internals = symbol.internals();
  const std::vector<std::string> available = internals.output_names();
  Symbol selected;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(available, name + "_output");
    require(found != available.end(), "the model has no layer '", name, "'");
    selected.outputs.push_back(internals.outputs[found - available.begin()]);
  }
  return selected;
}

}  // namespace mx
