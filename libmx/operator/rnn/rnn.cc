#include "cells.h"
#include "checked_casts.h"
#include "floating.h"

namespace mx {
namespace {

struct Rnn {
  int state_size = 1;
  int num_layers = 1;
  bool bidirectional = false;
  CellKind kind = CellKind::lstm;
  float p = 0;
  bool state_outputs = false;
  std::optional<int> projection_size;
  std::optional<double> clip_min;
  std::optional<double> clip_max;
  bool clips_nan = false;
  bool use_sequence_length = false;

  void fields(Fields& f) {
    constexpr int most_layers = 1 << 16;
    f("state_size", state_size, "Units in each direction of each layer.")
        .described_as("int (non-negative)")
        .required()
        .at_least(1);
    f("num_layers", num_layers, "Number of stacked layers.")
        .described_as("int (non-negative)")
        .required()
        .at_least(1)
        .at_most(most_layers);
    f("bidirectional", bidirectional, "Each layer also runs backwards, and joins the two results.");
    f.choice("mode", kind, {"rnn_relu", "rnn_tanh", "lstm", "gru"}, "The kind of cell.").required();
    f("p", p, "Dropout between layers, in training.").at_least(0).at_most(1);
    f("state_outputs", state_outputs, "Also return the final states.");
    f("projection_size", projection_size, "For LSTM: the size that each result is projected to.").at_least(1);
    f("lstm_state_clip_min", clip_min, "For LSTM: the lowest value of the cell state.");
    f("lstm_state_clip_max", clip_max, "For LSTM: the highest value of the cell state.");
    f("lstm_state_clip_nan", clips_nan, "When clipping, NaN becomes the lowest value.");
    f("use_sequence_length", use_sequence_length, "Take the input `sequence_length`.");
  }

  void validate() {
    require(is_lstm() || !projection_size, "projection_size needs mode 'lstm'");
    require(is_lstm() || !clip_min, "clipping the state needs mode 'lstm'");
    require(clip_min.has_value() == clip_max.has_value(),
            "lstm_state_clip_min and lstm_state_clip_max must be given together");
    require(clip_min <= clip_max, "lstm_state_clip_min ", clip_min, " must not be above lstm_state_clip_max ",
            clip_max);
  }

  bool is_lstm() const { return kind == CellKind::lstm; }
  int64_t directions() const { return bidirectional ? 2 : 1; }
  /// One for each direction of each layer.
  int64_t passes() const { return num_layers * directions(); }
  int64_t width() const { return projection_size.value_or(state_size); }

  void ports(Ports& ports) const {
    ports.input("data", "Shape (step, batch, feature).");
    ports
        .input(
            "parameters",
            "One vector. For each layer and direction, the weights for the input, for the state and of any "
            "projection; then for each layer and direction, the biases for the input and for the state.")
        .parameter();
    ports.input("state", "The first states: (layers * directions, batch, state or projection size).");
    ports.input("state_cell", "For LSTM, the first cell states: (layers * directions, batch, state size).")
        .only_if(is_lstm());
    ports.input("sequence_length", "Steps in each sequence. After them the output is 0 and the states stay.")
        .only_if(use_sequence_length)
        .usually_same_dtype();
    ports.output("output");
    if (state_outputs) ports.output("state_output");
    if (state_outputs && is_lstm()) ports.output("statecell_output");
  }

  // The arrays in the parameter vector: three weights for each pass, then two biases for each.
  std::vector<Shape> parameter_shapes(int64_t features) const {
    const int64_t gates = gate_count(kind) * state_size;
    std::vector<Shape> shapes;
    for (int64_t pass = 0; pass < passes(); ++pass) {
      shapes.push_back({gates, pass < directions() ? features : directions() * width()});
      shapes.push_back({gates, width()});
      shapes.push_back({projection_size.value_or(0), state_size});
    }
    shapes.insert(shapes.end(), 2 * passes(), {gates});
    return shapes;
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 3, "(step, batch, feature)");
    int64_t total = 0;
    for (const Shape& shape : parameter_shapes(data[2]))
      require(!__builtin_add_overflow(total, shape.elements(), &total), "the number of parameters overflows");
    io.expect_input(1, {total});
    io.expect_input(2, {passes(), data[1], width()});
    if (is_lstm()) io.expect_input(3, {passes(), data[1], state_size});
    if (use_sequence_length) io.expect_input(io.input_count() - 1, {data[1]});
    io.set_output(0, data.with(2, directions() * width()));
    for (int output = 1; output < io.output_count(); ++output) io.set_output(output, io.shape(output + 1));
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values split_parameters(const Value& parameters, int64_t features) const {
    const std::vector<Shape> shapes = parameter_shapes(features);
    Dims starts;
    int64_t offset = 0;
    for (const Shape& shape : shapes) starts.push_back(std::exchange(offset, offset + shape.elements()));
    Values parts = call_all("_split_v2", {parameters}, {{"indices", starts}, {"axis", 0}});
    for (size_t index = 0; index < parts.size(); ++index) parts[index] = reshape(parts[index], shapes[index]);
    return parts;
  }

  Attributes recurrence_settings(const Call& c, bool is_reversed) const {
    Attributes settings = {{"mode", *find_attribute(c.attributes, "mode")}, {"is_reversed", is_reversed}};
    return clip_min ? with(settings, {{"low", clip_min}, {"high", clip_max}, {"clips_nan", clips_nan}})
                    : settings;
  }

  Values expand(const Call& c) const {
    Value x = as_floating(c.in[0]);
    const int64_t steps = x.shape()[0];
    const int64_t batch = x.shape()[1];
    const Values parameters = split_parameters(as_floating(c.in[1]), x.shape()[2]);
    const Value lengths = use_sequence_length
                              ? as_indices(c.in.back())
                              : full(c.graph, {batch}, DType::int64, static_cast<double>(steps));
    const auto first_state = [&](const Value& all, int64_t pass) {
      return as_floating(reshape(slice_axis(all, 0, pass, pass + 1), all.shape().without(0)));
    };
    Values states;
    Values cells;
    for (int64_t layer = 0; layer < num_layers; ++layer) {
      if (layer > 0) x = call("Dropout", {x}, {{"p", p}});
      Values sides;
      for (int64_t direction = 0; direction < directions(); ++direction) {
        const int64_t pass = (layer * directions()) + direction;
        const Value* weights = &parameters[3 * pass];
        const Value* biases = &parameters[(3 * passes()) + (2 * pass)];
        const Value from_input = call("FullyConnected", {x, weights[0], biases[0]},
                                      {{"num_hidden", biases[0].shape()[0]}, {"flatten", false}});
        const Value cell = is_lstm() ? first_state(c.in[3], pass) : full(c.graph, {batch, 0}, x.dtype(), 0);
        const Values results = call_all(
            "_internal_recurrence",
            {from_input, weights[1], biases[1], weights[2], first_state(c.in[2], pass), cell, lengths},
            recurrence_settings(c, direction == 1));
        sides.push_back(results[0]);
        states.push_back(results[1]);
        cells.push_back(results[2]);
      }
      x = concat(sides, 2);
    }
    Values outputs = {x, concat(states, 0), concat(cells, 0)};
    outputs.resize(c.out_types.size());
    for (size_t index = 0; index < outputs.size(); ++index)
      outputs[index] = cast(reshape(outputs[index], c.out_types[index].shape), c.out_types[index].dtype);
    return outputs;
  }
};

const Family family([] {
  declare<Rnn>(
      "RNN",
      "Stacked recurrent layers of plain cells, LSTM cells (gates: input, forget, candidate, output) or GRU "
      "cells (gates: reset, update, candidate; the reset gate scales the state's product and its bias).")
      .aliases({"_npx_rnn"})
      .heavy();
});

}  // namespace
}  // namespace mx
