#include "cells.h"
#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/graph/graph.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/gemm.h"
#include "mx/kernels/reduce.h"
#include "mx/kernels/vectorize.h"
#include "repeated_product.h"

namespace mx {
namespace {

// The inputs of both operators, then those that only the gradient has. The gradient's outputs follow the
// first six. Cells without memory or without a projection get empty arrays.
enum Input : uint8_t {
  from_input,
  weight,
  bias,
  projection,
  state,
  memory,
  lengths,
  kept,
  d_output,
  d_state,
  d_memory
};

struct Sizes {
  Sizes(CellKind kind, const Shape& inputs, const Shape& states)
      : steps(inputs[0]),
        batch(inputs[1]),
        gates(inputs[2]),
        units(gates / gate_count(kind)),
        width(states[1]),
        memory(kind == CellKind::lstm ? units : 0),
        kept(kept_count(kind) * units),
        record(kept + width) {}

  int64_t steps;
  int64_t batch;
  int64_t gates;  ///< Units times gates.
  int64_t units;
  int64_t width;  ///< Of the state: the units, or what they are projected to.
  int64_t memory;
  int64_t kept;
  int64_t record;  ///< What a step keeps, followed by the state that it started from.
};

/// One direction of one layer.
struct Settings {
  CellKind kind = CellKind::lstm;
  bool is_reversed = false;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool clips_nan = false;

  void fields(Fields& f) {
    f.choice("mode", kind, {"rnn_relu", "rnn_tanh", "lstm", "gru"}, "The kind of cell.");
    f("is_reversed", is_reversed, "Run from the last step to the first.");
    f("low", low, "The lowest value of the memory.");
    f("high", high, "The highest value of the memory.");
    f("clips_nan", clips_nan, "NaN in the memory becomes `low`.");
  }

  static void shared_ports(Ports& p) {
    for (const char* name : {"from_input", "weight", "bias", "projection", "state", "memory"}) p.input(name);
    p.input("lengths").any_dtype();
  }

  Sizes check_inputs(Inference& io) const {
    const Sizes size(kind, io.shape(from_input, 3, "(step, batch, gate)"),
                     io.shape(state, 2, "(batch, unit)"));
    const bool projects = io.shape(projection).elements() > 0 && kind == CellKind::lstm;
    io.expect_input(from_input, {size.steps, size.batch, size.units * gate_count(kind)});
    io.expect_input(weight, {size.gates, size.width});
    io.expect_input(bias, {size.gates});
    io.expect_input(projection, {projects ? size.width : 0, size.units});
    io.expect_input(state, {size.batch, projects ? size.width : size.units});
    io.expect_input(memory, {size.batch, size.memory});
    io.expect_input(lengths, {size.batch});
    return size;
  }

  int64_t time_of(int64_t step, int64_t steps) const { return is_reversed ? steps - 1 - step : step; }

  template <class T>
  Cell<T> cell_of(const Sizes& size) const {
    return {kind, size.units, static_cast<T>(low), static_cast<T>(high), clips_nan};
  }

  template <class T>
  static bool has_ended(const KernelCall& call, int64_t sample, int64_t time) {
    return time >= math::to_integer(call.input<T>(lengths)[sample]);
  }
};

// Roughly the elements that a plain loop would touch in the time that one gate takes.
constexpr int64_t gate_cost = 8;

struct Recurrence : Settings {
  void ports(Ports& p) const {
    shared_ports(p);
    for (const char* name : {"output", "state", "memory", "kept"}) p.output(name);
  }

  void infer(Inference& io) const {
    const Sizes size = check_inputs(io);
    io.set_output(0, {size.steps, size.batch, size.width});
    io.set_output(1, io.shape(state));
    io.set_output(2, io.shape(memory));
    io.set_output(3, {size.steps, size.batch, size.record});
  }

  double multiply_adds(Types inputs, Types /*outputs*/) const {
    const int64_t per_step = inputs[weight].shape.elements() + inputs[projection].shape.elements();
    return static_cast<double>(inputs[from_input].shape.product(0, 2)) * static_cast<double>(per_step);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Sizes size(kind, call.in[from_input].shape, call.in[state].shape);
    const bool projects = call.in[projection].elements() > 0;
    const Scratch<T> from_state(size.batch * size.gates);
    const Scratch<T> unprojected(projects ? size.batch * size.units : 0);
    copy(call.in[state], call.out[1]);
    copy(call.in[memory], call.out[2]);
    T* states = call.output<T>(1);
    const RepeatedProduct<T> times_weight({size.batch, size.gates, size.width},
                                          {call.input<T>(weight), size.width, true}, false, size.steps);
    const RepeatedProduct<T> project({size.batch, size.width, size.units},
                                     {call.input<T>(projection), size.units, true}, false,
                                     projects ? size.steps : 0);
    for (int64_t step = 0; step < size.steps; ++step) {
      const int64_t time = time_of(step, size.steps);
      T* outputs = call.output<T>(0) + (time * size.batch * size.width);
      T* results = projects ? unprojected.data() : outputs;
      times_weight.apply(states, from_state.data());
      parallel_each(size.batch, gate_cost * size.gates, [&](int64_t sample) {
        const int64_t row = (time * size.batch) + sample;
        const ForwardStep<T> parts{.from_input = call.input<T>(from_input) + (row * size.gates),
                                   .from_state = from_state.data() + (sample * size.gates),
                                   .bias = call.input<T>(bias),
                                   .state = states + (sample * size.width),
                                   .memory = call.output<T>(2) + (sample * size.memory),
                                   .kept = call.output<T>(3) + (row * size.record),
                                   .result = results + (sample * size.units)};
        if (has_ended<T>(call, sample, time)) {
          std::fill_n(parts.kept, size.record, 0);
          std::fill_n(parts.result, size.units, 0);
          return;
        }
        std::copy_n(parts.state, size.width, parts.kept + size.kept);
        vectorized_for<T>([parts, cell = cell_of<T>(size)] { step_forward(cell, parts); });
      });
      if (projects) project.apply(results, outputs);
      for (int64_t sample = 0; sample < size.batch; ++sample) {
        if (!has_ended<T>(call, sample, time))
          std::copy_n(outputs + (sample * size.width), size.width, states + (sample * size.width));
      }
    }
  }

  Values gradient(const Grad& g) const {
    Values operands = g.in;
    // Nothing flows back into what was kept: the gradient's own expansion starts from the inputs.
    operands.insert(operands.end(), {g.out[3], g.dy, g.out_grad_or_zeros(1), g.out_grad_or_zeros(2)});
    return call_all("_backward_recurrence", operands, g.attributes);
  }
};

struct RecurrenceBackward : Settings {
  void ports(Ports& p) const {
    shared_ports(p);
    for (const char* name : {"kept", "d_output", "d_state", "d_memory"}) p.input(name);
    p.numbered_outputs(lengths);
  }

  void infer(Inference& io) const {
    const Sizes size = check_inputs(io);
    io.expect_input(kept, {size.steps, size.batch, size.record});
    io.expect_input(d_output, {size.steps, size.batch, size.width});
    io.expect_input(d_state, io.shape(state));
    io.expect_input(d_memory, io.shape(memory));
    for (int input = 0; input < lengths; ++input) io.set_output(input, io.shape(input));
  }

  // Moves the gradient of the new states into that of the outputs, except where a sequence has ended.
  template <class T>
  static void gather_gradient(const KernelCall& call, const Sizes& size, int64_t time, T* d_outputs) {
    for (int64_t sample = 0; sample < size.batch; ++sample) {
      T* total = d_outputs + (sample * size.width);
      if (has_ended<T>(call, sample, time)) {
        std::fill_n(total, size.width, 0);
        continue;
      }
      const T* given = call.input<T>(d_output) + (((time * size.batch) + sample) * size.width);
      T* carried = call.output<T>(state) + (sample * size.width);
#pragma omp simd
      for (int64_t unit = 0; unit < size.width; ++unit) total[unit] = given[unit] + carried[unit];
      std::fill_n(carried, size.width, 0);
    }
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Sizes size(kind, call.in[from_input].shape, call.in[state].shape);
    const bool projects = call.in[projection].elements() > 0;
    const int64_t rows = size.steps * size.batch;
    const Scratch<T> d_gru_state(kind == CellKind::gru ? rows * size.gates : 0);
    const Scratch<T> d_projected(size.batch * size.width);
    const Scratch<T> d_results(size.batch * size.units);
    const Scratch<T> results(size.batch * size.units);
    T* d_from_state = kind == CellKind::gru ? d_gru_state.data() : call.output<T>(from_input);
    copy(call.in[d_state], call.out[state]);
    copy(call.in[d_memory], call.out[memory]);
    fill(call.out[projection], 0);
    const RepeatedProduct<T> add_times_weight({size.batch, size.width, size.gates},
                                              {call.input<T>(weight), size.width}, true, size.steps);
    const RepeatedProduct<T> unproject({size.batch, size.units, size.width},
                                       {call.input<T>(projection), size.units}, false,
                                       projects ? size.steps : 0);
    for (int64_t step = size.steps - 1; step >= 0; --step) {
      const int64_t time = time_of(step, size.steps);
      gather_gradient(call, size, time, projects ? d_projected.data() : d_results.data());
      if (projects) unproject.apply(d_projected.data(), d_results.data());
      parallel_each(size.batch, gate_cost * size.gates / 2, [&](int64_t sample) {
        const int64_t row = (time * size.batch) + sample;
        const T* record = call.input<T>(kept) + (row * size.record);
        const BackwardStep<T> parts{.kept = record,
                                    .state = record + size.kept,
                                    .d_result = d_results.data() + (sample * size.units),
                                    .d_memory = call.output<T>(memory) + (sample * size.memory),
                                    .d_state = call.output<T>(state) + (sample * size.width),
                                    .d_from_input = call.output<T>(from_input) + (row * size.gates),
                                    .d_from_state = d_from_state + (row * size.gates),
                                    .result = results.data() + (sample * size.units)};
        if (!has_ended<T>(call, sample, time))
          return vectorized_for<T>([parts, cell = cell_of<T>(size)] { step_backward(cell, parts); });
        std::fill_n(parts.d_from_input, size.gates, 0);
        std::fill_n(parts.d_from_state, size.gates, 0);
        std::fill_n(parts.result, size.units, 0);
      });
      if (projects) {
        gemm<T>({size.width, size.units, size.batch}, {d_projected.data(), size.width, true},
                {results.data(), size.units}, call.output<T>(projection), size.units, 1, 1);
      }
      add_times_weight.apply(d_from_state + (time * size.batch * size.gates), call.output<T>(state));
    }
    gemm<T>({size.gates, size.width, rows}, {d_from_state, size.gates, true},
            {call.input<T>(kept) + size.kept, size.record}, call.output<T>(weight), size.width);
    reduce(Reduction::sum, view_of(d_from_state, {rows, size.gates}),
           call.out[bias].reshaped({1, size.gates}));
  }

  // One step as an expression: the result before any projection, and the new memory.
  std::pair<Value, Value> step_expression(const Value& input, const Value& recurrent, const Value& old_state,
                                          const Value& old_memory) const {
    const int64_t units = input.shape()[1] / gate_count(kind);
    const auto part = [&](const Value& all, int64_t index) {
      return slice_axis(all, 1, index * units, (index + 1) * units);
    };
    const Value sums = input + recurrent;
    const auto gate = [&](int64_t index) { return call("sigmoid", {part(sums, index)}); };
    if (kind == CellKind::gru) {
      const Value candidate = call("tanh", {part(input, 2) + (gate(0) * part(recurrent, 2))});
      return {candidate + (gate(1) * (old_state - candidate)), old_memory};
    }
    if (kind != CellKind::lstm)
      return {call(kind == CellKind::rnn_relu ? "relu" : "tanh", {sums}), old_memory};
    Value cell = (gate(1) * old_memory) + (gate(0) * call("tanh", {part(sums, 2)}));
    if (clips_nan) cell = select(equal(cell, cell), cell, scalar_like(cell, low));
    cell = call("clip", {cell}, {{"a_min", low}, {"a_max", high}});
    return {gate(3) * call("tanh", {cell}), cell};
  }

  // The gradient of the unrolled steps, for higher derivatives.
  Values expand(const Call& c) const {
    const Sizes size(kind, c.in[from_input].shape(), c.in[state].shape());
    const size_t first_step = c.graph.steps.size();
    const auto at_time = [](const Value& all, int64_t time) {
      return reshape(slice_axis(all, 0, time, time + 1), all.shape().without(0));
    };
    Value states = c.in[state];
    Value memories = c.in[memory];
    Values outputs;
    Values out_grads;
    for (int64_t step = 0; step < size.steps; ++step) {
      const int64_t time = time_of(step, size.steps);
      const Value goes_on = along_axis(as_floating(c.in[lengths]), 0, 2) >= static_cast<double>(time + 1);
      const Value recurrent = matmul(states, c.in[weight], false, true) + c.in[bias];
      auto [result, cell] = step_expression(at_time(c.in[from_input], time), recurrent, states, memories);
      if (c.in[projection].shape().elements() > 0) result = matmul(result, c.in[projection], false, true);
      states = select(goes_on, result, states);
      memories = select(goes_on, cell, memories);
      outputs.push_back(masked(result, goes_on));
      out_grads.push_back(at_time(c.in[d_output], time));
    }
    outputs.insert(outputs.end(), {states, memories});
    out_grads.insert(out_grads.end(), {c.in[d_state], c.in[d_memory]});
    Values gradients =
        differentiate(c.graph, outputs, out_grads, {c.in.begin(), c.in.begin() + lengths}, first_step);
    for (int input = 0; input < lengths; ++input) {
      if (!gradients[input]) gradients[input] = zeros_like(c.in[input]);
    }
    return gradients;
  }
};

const Family family([] {
  declare<Recurrence>("_internal_recurrence",
                      "One direction of one layer of RNN, after the product with its input.")
      .heavy();
  declare<RecurrenceBackward>("_backward_recurrence", "The gradients of one direction of one layer of RNN.")
      .heavy();
});

}  // namespace
}  // namespace mx
