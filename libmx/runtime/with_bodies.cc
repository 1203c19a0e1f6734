#include "with_bodies.h"

#include "mx/autograd/autograd.h"
#include "plan_cache.h"

namespace mx {
namespace {

BodyTypes infer_body_types(const Symbol& body, Types given) {
  TypeInference types(body);
  const std::vector<NodeRef> variables = types.topology().variables(InputKind::all);
  for (size_t index = 0; index < variables.size(); ++index) types.type(*variables[index]) = given[index];
  types.infer_dtypes();
  types.infer_shapes();
  BodyTypes found;
  for (const NodeRef& variable : variables) found.variables.push_back(types.type(*variable));
  for (const Entry& output : body.outputs) found.outputs.push_back(types.type(output));
  return found;
}

}  // namespace

NDArray dense(const NDArray& array) {
  return array.is_sparse() ? autograd::apply("cast_storage", {&array, 1}, {{"stype", "default"}}) : array;
}

double number_in(const NDArray& array, const char* name) {
  require(array.shape().elements() == 1, name, " has shape ", array.shape(), ", but must have one element");
  return numbers_in<double>(array)[0];
}

void WithBodies::count_fields(Fields& f) {
  f("num_args", num_args, "Number of subgraphs and inputs.").required().at_least(1).at_most(1 << 20);
  f("num_outputs", num_outputs, "Number of outputs.").required().at_least(1);
}

void WithBodies::location_field(Fields& f, const char* name, Dims& locations, const char* doc) {
  f(name, locations, doc).required().at_least(0).described_as("tuple of <long>");
}

void WithBodies::check_body(size_t body, int64_t outputs) const {
  const size_t variables = subgraphs[body]->variables(InputKind::all).size();
  require(input_of[body].size() == variables, "subgraph ", body, " has ", variables, " inputs, but ",
          input_of[body].size(), " locations");
  for (const int64_t input : input_of[body])
    require(input >= 0 && input < input_count(), "location ", input, " is not one of the ", input_count(),
            " inputs");
  require(std::ssize(subgraphs[body]->outputs) == outputs, "subgraph ", body, " has ",
          subgraphs[body]->outputs.size(), " outputs, but must have ", outputs);
}

void WithBodies::ports(Ports& p) const {
  p.variadic("data", 0, "The arrays that the subgraphs use.");
  for (int64_t input = 0; input < input_count(); ++input) p.input(text("arg", input)).any_dtype();
  for (size_t body = 0; body < subgraphs.size(); ++body) {
    const Topology topology(*subgraphs[body]);
    const std::vector<NodeRef> variables = topology.variables(InputKind::all);
    for (size_t index = 0; index < variables.size(); ++index) {
      if (topology.is_auxiliary(*variables[index]))
        p.inputs[1 + input_of[body][index]].mutated(Mutation::in_training);
    }
  }
  if (num_outputs > 1) p.numbered_outputs(num_outputs);
}

std::vector<TensorType> WithBodies::input_types(const Inference& io) {
  std::vector<TensorType> types;
  for (int input = 0; input < io.input_count(); ++input)
    types.push_back(
        {io.partial_input(input), io.dtype(input), StorageType::dense, io.input_type(input).content});
  return types;
}

std::vector<TensorType> WithBodies::infer_body(size_t body, std::vector<TensorType>& inputs) const {
  const std::vector<TensorType> given = picked<TensorType>(inputs, input_of[body]);
  const BodyTypes found = inferred.get(key_of(given, {}, text(body, " ", given)),
                                       [&] { return infer_body_types(*subgraphs[body], given); });
  for (size_t index = 0; index < given.size(); ++index)
    inputs[input_of[body][index]] = found.variables[index];
  return found.outputs;
}

void WithBodies::report_input(Inference& io, int input, const TensorType& type) {
  io.expect_input(input, type.shape);
  io.expect_dtype(input, type.dtype);
}

void WithBodies::report_output(Inference& io, int output, const TensorType& type) {
  io.set_output(output, type.shape);
  io.set_output_dtype(output, type.dtype);
}

}  // namespace mx
