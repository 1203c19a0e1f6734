#include "onnx_control_flow.h"

#include "mx/autograd/autograd.h"
#include "mx/common/interrupt.h"
#include "mx/common/parse.h"
#include "stacked_rows.h"

namespace mx {
namespace {

const Family family([] {
  using enum OnnxBodies::Kind;
  const auto declare_kind = [](const char* name, OnnxBodies::Kind kind,
                               std::initializer_list<const char*> bodies) {
    declare(name, "The operator of ONNX.", OnnxBodies{.kind = kind})
        .subgraphs(bodies)
        .counted_by("num_args")
        .reads_values();
  };
  declare_kind("_onnx_If", branch, {"then_branch", "else_branch"});
  declare_kind("_onnx_Loop", loop, {"body"});
  declare_kind("_onnx_Scan", scan, {"body"});
});

NDArray with_axis_moved(const NDArray& array, int64_t from, int64_t to) {
  return from == to ? array
                    : autograd::apply("_np_moveaxis", {&array, 1}, {{"source", from}, {"destination", to}});
}

}  // namespace

void OnnxBodies::fields(Fields& f) {
  f("num_args", num_args, "Number of subgraphs and inputs.").required().at_least(1).at_most(1 << 20);
  f("outputs", num_outputs, "Number of outputs.").at_least(1).at_most(1 << 20);
  f("arguments", arguments, "Number of inputs that ONNX lists.").at_least(1);
  f.ignored("opset", "int");
  if (kind != Kind::scan) return;
  f("num_scan_inputs", scanned, "How many of the last arguments are scanned.").required().at_least(1);
  f("scan_input_axes", input_axes, "The axis to scan in each.");
  f("scan_input_directions", input_directions, "1 for each that is scanned backwards.");
  f("scan_output_axes", output_axes, "The axis along which each output is stacked.");
  f("scan_output_directions", output_directions, "1 for each that is stacked backwards.");
}

void OnnxBodies::validate() {
  if (subgraphs.empty()) return;
  require(arguments <= input_count() && state_count() >= 0 && state_count() <= num_outputs, "its ", arguments,
          " inputs do not fit its ", num_outputs, " outputs");
  for (size_t body = 0; body < subgraphs.size(); ++body) {
    Dims& inputs = input_of.emplace_back();
    for (const NodeRef& variable : subgraphs[body]->variables(InputKind::all)) {
      require(variable->attributes.contains(position_tag), variable->name, " is no input of its body");
      inputs.push_back(parse_integer(variable->attributes.at(position_tag)));
    }
    check_body(body, first_result() + num_outputs);
  }
  for (Dims* list : {&input_axes, &input_directions}) list->resize(scanned, 0);
  for (Dims* list : {&output_axes, &output_directions}) list->resize(num_outputs - state_count(), 0);
}

// A branch need not make sense for the shapes for which it is not taken, and states may change their shapes.
std::vector<TensorType> OnnxBodies::body_outputs(size_t body, std::vector<TensorType> inputs) const {
  try {
    if (kind == Kind::branch) return infer_body(body, inputs);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is reported if the branch runs
  }
  for (TensorType& input : inputs) input = {Shape::unknown(), input.dtype};
  return infer_body(body, inputs);
}

void OnnxBodies::infer_dtypes(Inference& io) const {
  std::vector<TensorType> inputs;
  for (int input = 0; input < io.input_count(); ++input)
    inputs.push_back({Shape::unknown(), io.dtype(input)});
  const std::vector<TensorType> outputs = body_outputs(0, inputs);
  for (int output = 0; output < num_outputs; ++output)
    io.set_output_dtype(output, outputs[first_result() + output].dtype);
}

void OnnxBodies::infer(Inference& io) const {
  if (kind != Kind::branch) return;
  const Content& condition = io.input_type(0).content;
  const bool is_true = condition && std::ranges::any_of(*condition, std::identity());
  const std::vector<TensorType> first = body_outputs(condition && !is_true ? 1 : 0, input_types(io));
  const std::vector<TensorType> second = condition ? first : body_outputs(1, input_types(io));
  for (int output = 0; output < num_outputs; ++output) {
    if (first[output].shape == second[output].shape) io.set_output(output, first[output].shape);
  }
}

std::vector<bool> OnnxBodies::weights_of(size_t body, const std::vector<bool>& is_weight) const {
  std::vector<bool> flags;
  for (const int64_t input : input_of[body]) flags.push_back(input >= arguments && is_weight[input]);
  return flags;
}

// `prepare(step, inputs)` may change the body's inputs, and says whether there is another step.
Arrays OnnxBodies::repeat(const Bodies& bodies, std::span<const NDArray> given,
                          FunctionRef<bool(int64_t, Arrays&)> prepare) const {
  Arrays inputs(given.begin(), given.end());
  const int64_t carried = first_result() + state_count();
  std::vector<std::vector<NDArray>> stacks(num_outputs - state_count());
  int64_t step = 0;
  for (; prepare(step, inputs); ++step) {
    check_for_interrupt();
    const Arrays made = call_body(bodies, 0, inputs);
    std::copy_n(made.begin(), carried, inputs.begin() + first_result());
    for (size_t index = 0; index < stacks.size(); ++index) stacks[index].push_back(made[carried + index]);
  }
  Arrays results;
  for (const NDArray& state : std::span(inputs).subspan(first_state(), state_count()))
    results.push_back(step > 0 ? state : autograd::apply("_copyto", {&state, 1}));
  for (size_t index = 0; index < stacks.size(); ++index) {
    if (output_directions[index] != 0) std::ranges::reverse(stacks[index]);
    if (step > 0) {
      results.push_back(autograd::apply("stack", stacks[index], {{"axis", output_axes[index]}}));
    } else {
      std::vector<TensorType> types = types_of(inputs);
      const TensorType row = infer_body(0, types)[carried + index];
      const Shape shape = row.shape.is_known() ? row.shape : Shape();
      const int axis = row.shape.is_known() ? normalize_axis(output_axes[index], shape.rank() + 1) : 0;
      results.push_back(NDArray({shape.with_inserted(axis, 0), row.dtype}, bodies.context));
    }
  }
  return results;
}

Arrays OnnxBodies::call(const Bodies& bodies, std::span<const NDArray> given) const {
  if (kind == Kind::branch)
    return call_body(bodies, number_in(given[0], "the condition") != 0 ? 0 : 1, given);
  if (kind == Kind::loop) {
    const double limit = number_in(given[0], "the number of steps");
    return repeat(bodies, given, [&](int64_t step, Arrays& inputs) {
      inputs[0] = NDArray({{}, DType::int64});
      inputs[0].copy_from_host(&step, 1);
      return static_cast<double>(step) < limit && number_in(inputs[1], "the condition") != 0;
    });
  }
  std::vector<RowReader> readers;
  int64_t steps = 0;
  for (int64_t index = 0; index < scanned; ++index) {
    const NDArray& data = given[state_count() + index];
    const NDArray rows = with_axis_moved(dense(data), data.shape().axis(input_axes[index]), 0);
    require(index == 0 || rows.shape()[0] == steps, "it cannot scan ", steps, " entries beside ",
            rows.shape()[0]);
    steps = rows.shape()[0];
    readers.emplace_back(rows, rows.shape().without(0));
  }
  return repeat(bodies, given, [&](int64_t step, Arrays& inputs) {
    for (int64_t index = 0; index < scanned; ++index) {
      const int64_t row = input_directions[index] != 0 ? steps - 1 - step : step;
      inputs[state_count() + index] = step < steps ? readers[index].row(row) : readers[index].blank_row();
    }
    return step < steps;
  });
}

}  // namespace mx
