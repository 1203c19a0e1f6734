#include "mx/model/predictor.h"

#include "mx/common/error.h"
#include "mx/ndarray/invoke.h"
#include "mx/symbol/type_inference.h"

namespace mx {
namespace {

// `shape`, with the new size on each axis where it had the old size of an input that changes.
Shape resized_like(Shape shape, const Model::Shapes& old_shapes, const Model::Shapes& new_shapes) {
  for (const auto& [name, after] : new_shapes) {
    const auto before = old_shapes.find(name);
    if (before == old_shapes.end()) continue;
    for (int axis = 0; axis < std::min({shape.rank(), before->second.rank(), after.rank()}); ++axis) {
      if (shape[axis] == before->second[axis]) shape[axis] = after[axis];
    }
  }
  return shape;
}

NDArray cast_for_buffer(const NDArray& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  array.wait_to_read();  // a failure in it needs no advice on dtypes
  try {
    return cast_exactly(array, dtype);
  } catch (const Error& error) {
    fail(error.what(), "; to use buffers of other dtypes than float32, name those in MXPredCreateEx");
  }
}

}  // namespace

Predictor::Predictor(const Symbol& symbol, const NamedArrays& saved, Context context, Model::Shapes shapes,
                     std::map<std::string, DType> dtypes)
    : dtypes_(std::move(dtypes)) {
  const Symbol tagged = symbol.deep_copy();
  std::vector<std::string> inputs;
  for (const NodeRef& variable : tagged.variables(InputKind::all)) {
    if (const auto dtype = dtypes_.find(variable->name); dtype != dtypes_.end())
      variable->attributes["__dtype__"] = text(static_cast<int>(dtype->second));
    if (shapes_.insert(shapes.extract(variable->name)).inserted) inputs.push_back(variable->name);
  }
  model_ = std::make_shared<const Model>(tagged, saved, inputs);
  try {
    bind(context);
  } catch (const Error&) {
    for (const auto& [name, shape] : shapes) model_->check_input_name(name);  // the better message
    throw;
  }
}

Predictor::Predictor(const Predictor& other, Model::Shapes shapes)
    : model_(other.model_), shapes_(std::move(shapes)), dtypes_(other.dtypes_) {
  bind(other.executor_->context());
}

void Predictor::bind(Context context) {
  arrays_ = model_->arrays_for(shapes_);
  Binding binding;
  for (size_t index = 0; index < arrays_.size(); ++index) {
    const Model::Variable& variable = model_->variables()[index];
    NDArray& array = arrays_[index];
    if (array.is_none()) {
      array = zeros({shapes_.at(variable.name), variable.dtype}, context);
    } else if (!is_weight(variable.role)) {
      array = invoke("_copyto", {&array, 1});  // the caller may set it
    }
    if (variable.role == Role::input && !shapes_.contains(variable.name)) unset_.insert(variable.name);
    (variable.is_auxiliary ? binding.auxiliary : binding.arguments).push_back(array);
  }
  binding.gradients.resize(binding.arguments.size());
  binding.requests.resize(binding.arguments.size(), GradRequest::null);
  try {
    executor_ = std::make_unique<Executor>(model_->program(), context, std::move(binding));
  } catch (const Error&) {
    model_->check_fit(shapes_);
    throw;
  }
}

Predictor Predictor::reshaped(const Model::Shapes& shapes) const {
  for (const auto& [name, shape] : shapes) model_->check_input_name(name);
  Model::Shapes all = shapes;
  all.insert(shapes_.begin(), shapes_.end());
  const auto is_left_out = [&](const Model::Variable& variable) {
    return !is_weight(variable.role) && all.contains(variable.name) && !shapes.contains(variable.name);
  };
  if (shapes.empty() || std::ranges::none_of(model_->variables(), is_left_out))
    return {*this, std::move(all)};

  // An input that follows from the new shapes, as a state does, does not keep its old one.
  TypeInference types = model_->program()->start_inference();
  const std::vector<NodeRef> variables = types.topology().variables(InputKind::all);
  for (const NodeRef& variable : variables) {
    if (shapes.contains(variable->name)) types.type(*variable).shape = shapes.at(variable->name);
  }
  types.infer_shapes();
  // Nothing implies the shape of one that is reshaped before its use.
  Model::Shapes resized = all;
  for (const NodeRef& variable : variables) {
    const std::string& name = variable->name;
    if (!all.contains(name) || shapes.contains(name)) continue;
    const Shape& implied = types.type(*variable).shape;
    if (implied.is_known()) all[name] = implied;
    resized[name] = implied.is_known() ? implied : resized_like(all[name], shapes_, shapes);
  }
  try {
    return {*this, all};
  } catch (const Error&) {
    if (resized == all) throw;
  }
  return {*this, std::move(resized)};
}

void Predictor::set_input(const std::string& name, const void* values, size_t count) {
  const auto fill = [&](const NDArray& input) {
    if (input.dtype() == DType::float32 || dtypes_.contains(name)) return input.copy_from_host(values, count);
    const NDArray given({input.shape(), DType::float32});
    given.copy_from_host(values, count);
    const NDArray converted = cast_for_buffer(given, input.dtype());
    invoke("_copyto", {&converted, 1}, {}, input);
  };
  // Several variables may have one name, and the label of a loss head has none left.
  const std::vector<Model::Variable>& variables = model_->variables();
  if (std::ranges::count(variables, name, &Model::Variable::name) == 0) model_->check_input_name(name);
  for (size_t index = 0; index < variables.size(); ++index) {
    if (variables[index].name == name)
      at_place([&] { return text("input ", name); }, [&] { fill(arrays_[index]); });
  }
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
  return std::ranges::all_of(dtypes_, is_float32) ? DType::float32 : own;
}

void Predictor::copy_output(size_t index, void* values, size_t count) const {
  cast_for_buffer(output(index), output_dtype(index)).copy_to_host(values, count);
}

}  // namespace mx
