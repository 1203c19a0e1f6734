#include "onnx_export.h"

#include "model_types.h"
#include "mx/common/error.h"

// Rules need the ranks of all values, and should know which sizes are fixed. Both come from inference with
// several sizes on the dynamic axes. That costs the same for any size, so they are far apart, and odd as well
// as round.

namespace mx {
namespace {

using Shapes = Model::Shapes;

struct Axis {
  std::string input;
  int number;
};
using Axes = std::vector<Axis>;

// Beyond this, axes change only together with those of the same number.
constexpr size_t most_single_axes = 8;

class ExampleFinder {
 public:
  ExampleFinder(const Model& model, const Shapes& shapes) : model_(model), open_(shapes) {
    for (const auto& [name, shape] : shapes) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == unknown_size) axes_.push_back({name, axis});
      }
    }
    const Checkpoint checkpoint(model.parameters());
    for (const auto& [name, array] : checkpoint.arrays) facts_.saved[name] = {array.shape(), array.dtype()};
  }

  std::vector<TypeInference> find() {
    find_first();
    std::vector<Axes> groups = {axes_, those([](const Axis& axis) { return axis.number > 0; })};
    for (int number = 0; number < max_rank; ++number)
      groups.push_back(those([&](const Axis& axis) { return axis.number == number; }));
    for (const Axis& axis : axes_.size() <= most_single_axes ? axes_ : Axes()) groups.push_back({axis});
    for (const Axes& group : groups) {
      for (const int64_t size : {1, 3, 7, 96, 131, 320, 2048}) attempt(with_size(first_, group, size));
    }
    for (const Axis& axis : axes_) {
      const int64_t size = first_.at(axis.input)[axis.number];
      const auto differs = [&](const Shapes& shapes) { return shapes.at(axis.input)[axis.number] != size; };
      require(std::ranges::any_of(working_, differs), "axis ", axis.number, " of ", axis.input,
              " cannot be dynamic, since no size but ", size, " was found to fit");
    }
    return std::move(examples_);
  }

  const Shapes& first() const { return first_; }

 private:
  Axes those(FunctionRef<bool(const Axis&)> holds) const {
    Axes some;
    std::ranges::copy_if(axes_, std::back_inserter(some), holds);
    return some;
  }

  static Shapes with_size(Shapes shapes, const Axes& axes, int64_t size) {
    for (const Axis& axis : axes) shapes[axis.input][axis.number] = size;
    return shapes;
  }

  bool attempt(const Shapes& shapes) {
    if (std::ranges::count(tried_, shapes) > 0) return false;
    tried_.push_back(facts_.shapes = shapes);
    ModelTypes found = infer_model_types(model_.graph(), facts_);
    if (problem_.empty()) problem_ = found.problem.value_or("");
    if (found.problem) return false;
    working_.push_back(shapes);
    examples_.push_back(std::move(found.types));
    return true;
  }

  void find_first() {
    for (const int64_t batch : {2, 1}) {
      for (const int64_t size : {64, 224, 512, 32, 16, 2, 1}) {
        first_ = with_size(with_size(open_, axes_, size),
                           those([](const Axis& axis) { return axis.number == 0; }), batch);
        if (attempt(first_)) return;
      }
    }
    fail(axes_.empty() ? "the shapes do not fit: "
                       : "found no sizes that fit its dynamic axes; give some a size: ",
         problem_);
  }

  const Model& model_;
  Shapes open_;
  Axes axes_;
  ModelFacts facts_;
  Shapes first_;
  std::vector<Shapes> tried_;
  std::vector<Shapes> working_;
  std::vector<TypeInference> examples_;
  std::string problem_;
};

}  // namespace

OnnxExport prepare_export(const Model& model, const Shapes& shapes) {
  for (const auto& [name, shape] : shapes) model.check_input_name(name);
  OnnxExport result{model.graph()};
  Shapes open;
  for (const std::vector<std::string>* names : {&model.inputs(), &model.optional_inputs()}) {
    for (const std::string& name : *names) {
      const auto variable = std::ranges::find(model.variables(), name, &Model::Variable::name);
      const bool is_left_out = names == &model.optional_inputs() && !shapes.contains(name);
      if (variable == model.variables().end() || is_left_out) continue;
      Shape shape = shapes.contains(name) ? shapes.at(name) : variable->declared;
      require(shape.has_rank(), "an ONNX file needs the shape of the input ", name,
              ", in which sizes may be left dynamic");
      check_declared_shape(name, variable->declared, shape);
      shape.merge(variable->declared);
      result.inputs.push_back({name, {open[name] = shape, variable->dtype}});
    }
  }
  ExampleFinder finder(model, open);
  try {
    result.examples = finder.find();
  } catch (const Error&) {
    // The axes of an ONNX file may be tied, as a mask's length is to the tokens so far. Its own operators
    // need no sizes.
    if (!shapes.empty()) throw;
    result.examples.push_back(infer_model_types(model.graph(), {}).types);
    result.weights = Checkpoint(model.parameters()).arrays;
    return result;
  }
  const std::vector<NDArray> arrays = model.arrays_for(finder.first());
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (!arrays[index].is_none()) result.weights[model.variables()[index].name] = arrays[index];
  }
  return result;
}

}  // namespace mx
