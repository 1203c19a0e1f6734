#include <numeric>

#include "mx/autograd/autograd.h"
#include "mx/common/interrupt.h"
#include "mx/common/shape_mode.h"
#include "mx/compiler/lower.h"
#include "onnx_control_flow.h"
#include "segment.h"
#include "stacked_rows.h"
#include "with_bodies.h"

// Operators whose bodies are symbols. Each body is a Program, which is called once for every time that it
// runs. The autograd tape records those calls, so the operators need no gradient rules.

namespace mx {
namespace {

TensorType stacked(TensorType type, int64_t count) {
  if (type.shape.has_rank()) type.shape = type.shape.with_inserted(0, count);
  return type;
}

/// Body 0 is the condition.
bool holds(const WithBodies& op, const Bodies& bodies, std::span<const NDArray> inputs) {
  const autograd::ModeScope without_gradient(false, autograd::is_training());
  return number_in(op.call_body(bodies, 0, inputs)[0], "the condition") != 0;
}

struct Cond : WithBodies {
  Dims cond_inputs;
  Dims then_inputs;
  Dims else_inputs;

  void fields(Fields& f) {
    count_fields(f);
    location_field(f, "cond_input_locs", cond_inputs, "The input for each variable of `cond`.");
    location_field(f, "then_input_locs", then_inputs, "The input for each variable of `then_branch`.");
    location_field(f, "else_input_locs", else_inputs, "The input for each variable of `else_branch`.");
  }

  void validate() {
    input_of = {cond_inputs, then_inputs, else_inputs};
    for (size_t body = 0; body < subgraphs.size(); ++body) check_body(body, body == 0 ? 1 : num_outputs);
  }

  void infer_dtypes(Inference& io) const { infer(io); }
  void infer(Inference& io) const {
    std::vector<TensorType> inputs = input_types(io);
    infer_body(0, inputs);
    const std::vector<TensorType> when_true = infer_body(1, inputs);
    const std::vector<TensorType> when_false = infer_body(2, inputs);
    for (int input = 0; input < io.input_count(); ++input) report_input(io, input, inputs[input]);
    for (int output = 0; output < io.output_count(); ++output) {
      io.set_output_dtype(output, when_true[output].dtype);
      io.set_output_dtype(output, when_false[output].dtype);
      // Where the branches differ, the shape is known only once one has run.
      if (when_true[output].shape == when_false[output].shape) io.set_output(output, when_true[output].shape);
    }
  }

  Arrays call(const Bodies& bodies, std::span<const NDArray> inputs) const {
    return call_body(bodies, holds(*this, bodies, inputs) ? 1 : 2, inputs);
  }
};

/// A body that gives `num_out_data` rows of output, and then the next values of `state_inputs`.
struct Loop : WithBodies {
  int64_t num_out_data = 0;
  Dims state_inputs;

  void loop_fields(Fields& f) {
    count_fields(f);
    f("num_out_data", num_out_data,
      "How many outputs are stacked over the steps; the others are the last states.")
        .required()
        .at_least(0);
  }

  void check_states() const {
    require(num_out_data + std::ssize(state_inputs) == num_outputs, "there are ", state_inputs.size(),
            " states and ", num_out_data, " stacked outputs, but num_outputs is ", num_outputs);
  }

  std::vector<bool> invariants(size_t body, int64_t sliced) const {
    std::vector<bool> is_invariant;
    for (const int64_t input : input_of[body])
      is_invariant.push_back(input >= sliced && std::ranges::count(state_inputs, input) == 0);
    return is_invariant;
  }

  // `inputs` are as the body sees them; the first `sliced` are rows of the operator's.
  void infer_loop(Inference& io, std::vector<TensorType> inputs, int sliced, int64_t steps) const {
    const std::vector<TensorType> outputs = infer_body(subgraphs.size() - 1, inputs);
    for (int input = sliced; input < io.input_count(); ++input) report_input(io, input, inputs[input]);
    for (int output = 0; output < io.output_count(); ++output) {
      report_output(io, output, output < num_out_data ? stacked(outputs[output], steps) : outputs[output]);
      if (output >= num_out_data)
        report_input(io, static_cast<int>(state_inputs[output - num_out_data]), outputs[output]);
    }
  }

  // `prepare(step, inputs)` may change the body's inputs, and says whether there is another step.
  Arrays run_loop(const Bodies& bodies, std::span<const NDArray> given, Types outputs, int64_t most_steps,
                  FunctionRef<bool(int64_t, Arrays&)> prepare) const {
    Arrays inputs(given.begin(), given.end());
    std::vector<StackedRows> stacks(num_out_data, StackedRows(most_steps, bodies.context));
    int64_t step = 0;
    for (; step < most_steps && prepare(step, inputs); ++step) {
      check_for_interrupt();
      const Arrays made = call_body(bodies, subgraphs.size() - 1, inputs);
      for (int64_t output = 0; output < num_out_data; ++output) stacks[output].add(dense(made[output]));
      for (size_t state = 0; state < state_inputs.size(); ++state)
        inputs[state_inputs[state]] = made[num_out_data + state];
    }
    Arrays results;
    for (const StackedRows& stack : stacks) results.push_back(stack.finish(outputs[results.size()]));
    for (const int64_t state : state_inputs)
      results.push_back(step > 0 ? inputs[state] : autograd::apply("_copyto", {&inputs[state], 1}));
    return results;
  }
};

/// Its inputs are the arrays to loop over, then the states, then the rest.
struct ForEach : Loop {
  Dims state_variables;
  Dims data_variables;
  Dims other_variables;
  bool keeps_vectors = true;

  void fields(Fields& f) {
    loop_fields(f);
    location_field(f, "in_state_locs", state_variables, "The variable of `fn` for each state.");
    location_field(f, "in_data_locs", data_variables,
                   "The variable of `fn` for each array that is looped over.");
    location_field(f, "remain_locs", other_variables, "The variable of `fn` for each other input.");
  }

  void validate() {
    keeps_vectors = !is_numpy_shape();
    const Dims variable_of = join(join(data_variables, state_variables), other_variables);
    Dims all(variable_of.size());
    std::iota(all.begin(), all.end(), 0);
    Dims sorted = variable_of;
    std::ranges::sort(sorted);
    require(!data_variables.empty() && sorted == all,
            "the locations must name each variable of fn once, and at least one to loop over");
    input_of = {inverse_order(variable_of)};
    state_inputs = Dims(all.begin() + data_variables.size(),
                        all.begin() + data_variables.size() + state_variables.size());
    check_states();
    if (!subgraphs.empty()) check_body(0, num_outputs);
  }

  // As everywhere in the classic shape mode, a row of a vector is a vector of one.
  Shape row_of(const Shape& shape) const {
    return shape.rank() == 1 && keeps_vectors ? Shape{1} : shape.without(shape.axis(0));
  }

  void infer_dtypes(Inference& io) const { infer(io); }
  void infer(Inference& io) const {
    std::vector<TensorType> inputs = input_types(io);
    const auto sliced = static_cast<int>(data_variables.size());
    int64_t steps = unknown_size;
    for (int input = 0; input < sliced; ++input) {
      Shape& shape = inputs[input].shape;
      if (!shape.has_rank()) continue;
      io.expect_input(input, shape.with(shape.axis(0), steps));
      steps = io.partial_input(input)[0];
      shape = row_of(shape);
    }
    infer_loop(io, inputs, sliced, steps);
  }

  double multiply_adds(Types inputs, Types /*outputs*/) const {
    std::vector<TensorType> seen(inputs.begin(), inputs.end());
    for (size_t input = 0; input < data_variables.size(); ++input)
      seen[input].shape = row_of(seen[input].shape);
    const std::vector<TensorType> types = picked<TensorType>(seen, input_of[0]);
    Graph body(false);
    Values variables;
    for (const TensorType& type : types) variables.push_back(body.add_input(type));
    lower(body, infer_for(TypeInference(*subgraphs[0]), types), variables);
    return static_cast<double>(inputs[0].shape[0]) * mx::multiply_adds(body);
  }

  Arrays call(const Bodies& bodies, std::span<const NDArray> given, Types outputs) const {
    const int64_t steps = given[0].shape()[0];
    std::vector<RowReader> readers;
    for (const NDArray& data : given.first(data_variables.size()))
      readers.emplace_back(dense(data), row_of(data.shape()));
    return run_loop(bodies, given, outputs, steps, [&](int64_t step, Arrays& inputs) {
      for (size_t input = 0; input < readers.size(); ++input) inputs[input] = readers[input].row(step);
      return true;
    });
  }
};

struct WhileLoop : Loop {
  int64_t max_iterations = 1;
  Dims cond_inputs;
  Dims func_inputs;
  Dims state_variables;

  void fields(Fields& f) {
    loop_fields(f);
    f("max_iterations", max_iterations,
      "The most steps to take. Stacked outputs have this many rows, with zeros after the last step.")
        .required()
        .at_least(0);
    location_field(f, "cond_input_locs", cond_inputs, "The input for each variable of `cond`.");
    location_field(f, "func_input_locs", func_inputs, "The input for each variable of `func`.");
    location_field(f, "func_var_locs", state_variables, "The variable of `func` for each state.");
  }

  void validate() {
    input_of = {cond_inputs, func_inputs};
    for (const int64_t variable : state_variables) {
      require(variable < std::ssize(func_inputs), "func_var_locs names variable ", variable,
              ", but func has ", func_inputs.size());
      state_inputs.push_back(func_inputs[variable]);
    }
    check_states();
    for (size_t body = 0; body < subgraphs.size(); ++body) check_body(body, body == 0 ? 1 : num_outputs);
  }

  void infer_dtypes(Inference& io) const { infer(io); }
  void infer(Inference& io) const {
    std::vector<TensorType> inputs = input_types(io);
    infer_body(0, inputs);
    infer_loop(io, inputs, 0, max_iterations);
  }

  Arrays call(const Bodies& bodies, std::span<const NDArray> given, Types outputs) const {
    return run_loop(bodies, given, outputs, max_iterations,
                    [&](int64_t /*step*/, const Arrays& inputs) { return holds(*this, bodies, inputs); });
  }
};

/// A whole symbol as one operator: what a call of a program is on the autograd tape.
struct CallSymbol : WithBodies {
  void validate() {
    if (subgraphs.empty()) return;
    input_of = {Dims(subgraphs[0]->variables(InputKind::all).size())};
    std::iota(input_of[0].begin(), input_of[0].end(), 0);
    num_args = std::ssize(input_of[0]) + 1;
    num_outputs = std::ssize(subgraphs[0]->outputs);
  }

  void infer_dtypes(Inference& io) const { infer(io); }
  void infer(Inference& io) const {
    std::vector<TensorType> inputs = input_types(io);
    const std::vector<TensorType> outputs = infer_body(0, inputs);
    for (int input = 0; input < io.input_count(); ++input) report_input(io, input, inputs[input]);
    for (int output = 0; output < io.output_count(); ++output) report_output(io, output, outputs[output]);
  }
};

/// Only files name it: it kept an unused variable in the body of a loop.
struct First {
  void ports(Ports& p) const {
    p.input("data");
    p.input("unused").any_dtype();
  }
  void infer(Inference& io) const { io.same_shape(1); }
  Value expand(const Call& c) const { return c.in[0]; }
};

void declare_control_flow() {
  declare<First>("_internal_first", "Its first input. The second only becomes part of the graph.");
  declare<Cond>("_cond", "The outputs of one of two subgraphs, as a third one decides.")
      .subgraphs({"cond", "then_branch", "else_branch"})
      .counted_by("num_args")
      .reads_values();
  declare<ForEach>("_foreach", "Runs a subgraph on each row of some arrays, carrying states along.")
      .subgraphs({"fn"})
      .counted_by("num_args");
  declare<WhileLoop>("_while_loop", "Runs a subgraph on some states for as long as a condition holds.")
      .subgraphs({"cond", "func"})
      .counted_by("num_args")
      .reads_values();
  declare<CallSymbol>("_internal_call", "The outputs of a subgraph.").subgraphs({"fn"});
}

const Family family(declare_control_flow);

}  // namespace

std::vector<bool> weights_of_body(const Operator& op, size_t body, const std::vector<bool>& is_weight) {
  if (const auto* onnx = settings_of<OnnxBodies>(op)) return onnx->weights_of(body, is_weight);
  if (const auto* loop = settings_of<ForEach>(op))
    return loop->invariants(body, std::ssize(loop->data_variables));
  if (const auto* loop = settings_of<WhileLoop>(op)) return loop->invariants(body, 0);
  return {};
}

Arrays run_bodies(const Operator& op, std::span<const std::unique_ptr<const Program>> programs,
                  std::span<const NDArray> inputs, Context context) {
  const Bodies bodies{programs, context};
  if (const auto* onnx = settings_of<OnnxBodies>(op)) return onnx->call(bodies, inputs);
  std::vector<TensorType> input_types;
  for (const NDArray& input : inputs) input_types.push_back({input.shape(), input.dtype()});
  std::vector<TensorType> outputs(op.outputs().size());
  infer_outputs(op, input_types, outputs);
  if (const auto* branch = settings_of<Cond>(op)) return branch->call(bodies, inputs);
  if (const auto* loop = settings_of<ForEach>(op)) return loop->call(bodies, inputs, outputs);
  if (const auto* loop = settings_of<WhileLoop>(op)) return loop->call(bodies, inputs, outputs);
  return programs[0]->call(inputs, context);
}

}  // namespace mx
