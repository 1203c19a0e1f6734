#include "model_types.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"

namespace mx {
namespace {

using Shapes = std::map<std::string, Shape>;

bool is_optional(Role role) { return role == Role::label || role == Role::state; }

class Inferrer {
 public:
  Inferrer(const Symbol& symbol, const ModelFacts& facts, const Shapes& guesses)
      : facts_(facts), model_{.types = TypeInference(symbol)} {
    variables_ = model_.types.topology().variables(InputKind::all);
    model_.roles = variable_roles(symbol, model_.types.topology(), facts);
    for (const Shapes* shapes : {&facts.shapes, &guesses}) {
      for (const auto& [name, shape] : *shapes) {
        for (TensorType* type : model_.types.named(name)) type->shape = shape;
      }
    }
  }

  ModelTypes infer() && {
    for (const auto stage :
         {&Inferrer::infer_shapes, &Inferrer::check_saved_shapes, &Inferrer::infer_dtypes}) {
      try {
        (this->*stage)();
      } catch (const Error& error) {
        // A weight that does not fit lies before the place where inference stopped, and so is the cause.
        if (!model_.problem || stage == &Inferrer::check_saved_shapes) model_.problem = error.what();
      }
    }
    return std::move(model_);
  }

 private:
  // A saved label or state has the size of the batches in training, so it says nothing.
  void for_each_saved(FunctionRef<void(const Node&, TensorType&, const TensorType&)> visit) {
    for (const NodeRef& variable : variables_) {
      const auto saved = facts_.saved.find(variable->name);
      if (saved != facts_.saved.end() && !facts_.shapes.contains(variable->name) &&
          !is_optional(model_.roles[model_.types.topology().index(*variable)]))
        visit(*variable, model_.types.type(*variable), saved->second);
    }
  }

  // Saved arrays only settle what the graph leaves open: old files hold (1, n) where (n) is meant.
  void infer_shapes() {
    for (const NodeRef& variable : variables_)
      check_declared_shape(variable->name, declared_shape(*variable), model_.types.type(*variable).shape);
    model_.types.infer_shapes();
    for_each_saved(
        [](const Node&, TensorType& type, const TensorType& saved) { type.shape.merge(saved.shape); });
    model_.types.infer_shapes();
  }

  void check_saved_shapes() {
    for_each_saved([](const Node& variable, TensorType& type, const TensorType& saved) {
      require(!type.shape.is_known() || differ_only_in_unit_axes(type.shape, saved.shape), variable.name,
              " was saved with shape ", saved.shape, ", but the graph and its inputs need ", type.shape);
    });
  }

  // A checkpoint may mix dtypes that the graph cannot, so each one has its say before the next is asked.
  void infer_dtypes() {
    model_.types.infer_dtypes();
    std::set<DType> saved_dtypes;
    for_each_saved(
        [&](const Node&, TensorType&, const TensorType& saved) { saved_dtypes.insert(saved.dtype); });
    for (const DType dtype : saved_dtypes) {
      for_each_saved([&](const Node&, TensorType& type, const TensorType& saved) {
        if (type.dtype == DType::unknown && saved.dtype == dtype) type.dtype = dtype;
      });
      model_.types.infer_dtypes();
    }
    for (const NodeRef& variable : variables_) {
      DType& dtype = model_.types.type(*variable).dtype;
      if (dtype != DType::unknown) continue;
      dtype = DType::float32;
      model_.takes_any_dtype.insert(variable.get());
    }
    model_.types.infer_dtypes();
  }

  const ModelFacts& facts_;
  ModelTypes model_;
  std::vector<NodeRef> variables_;
};

// The shapes worth trying for a label or state that a reshape or the like hides from inference.
std::vector<Shape> candidates_for(const Node& variable, const ModelTypes& model, const ModelFacts& facts) {
  const Topology& topology = model.types.topology();
  const bool is_label = model.roles[topology.index(variable)] == Role::label;
  const auto saved = facts.saved.find(variable.name);
  std::vector<Shape> candidates;
  for (const NodeRef& other : topology.variables(InputKind::arguments)) {
    if (model.roles[topology.index(*other)] != Role::input) continue;
    const Shape& shape = model.types.type(*other).shape;
    if (!shape.is_known() || shape.empty()) continue;
    if (saved != facts.saved.end() && !saved->second.shape.empty())
      candidates.push_back(saved->second.shape.with(0, shape[0]));
    if (is_label) candidates.insert(candidates.end(), {Shape{shape[0]}, shape});
  }
  return candidates;
}

}  // namespace

Shape declared_shape(const Node& variable) {
  const auto tag = variable.attributes.find("__shape__");
  const bool is_declared = variable.attributes.contains(position_tag) && tag != variable.attributes.end();
  return is_declared ? Shape(parse_dims(tag->second)) : Shape::unknown();
}

void check_declared_shape(const std::string& input, Shape declared, const Shape& given) {
  require(declared.merge(given), input, " has shape ", given, ", but the model takes ", declared);
}

ModelTypes infer_model_types(const Symbol& symbol, const ModelFacts& facts) {
  Shapes guesses;
  const auto infer = [&] { return Inferrer(symbol, facts, guesses).infer(); };
  ModelTypes plain = infer();
  if (plain.problem) return plain;
  for (const NodeRef& variable : plain.types.topology().variables(InputKind::arguments)) {
    const Role role = plain.roles[plain.types.topology().index(*variable)];
    if (!is_optional(role) || plain.types.type(*variable).shape.is_known()) continue;
    for (const Shape& candidate : candidates_for(*variable, plain, facts)) {
      guesses[variable->name] = candidate;
      if (!infer().problem) break;
      guesses.erase(variable->name);
    }
  }
  if (guesses.empty()) return plain;
  return infer();
}

}  // namespace mx
