#include "declare_onnx.h"
#include "mx/common/parse.h"

namespace mx {
namespace {

enum RecurrentInput : uint8_t {
  sequences,
  input_weight,
  state_weight,
  biases,
  sequence_lengths,
  first_state,
  first_memory,
  peepholes
};

struct CellType {
  const char* mode;
  Dims gates;  ///< For each gate of "_internal_recurrence", its place in ONNX.
  std::vector<std::string_view> activations;
};

/// One direction of a layer.
class OnnxDirection {
 public:
  OnnxDirection(const OnnxCall& c, const CellType& type, int64_t direction, bool is_reversed)
      : c_(c), type_(type), direction_(direction), is_reversed_(is_reversed), x_(time_major(c[sequences])) {
    require(x_.rank() == 3 && c[input_weight].rank() == 3 && c[state_weight].rank() == 3,
            "X, W and R must have 3 axes");
    units_ = c[state_weight].shape()[2];
    const Shape& shape = x_.shape();
    const int64_t width = units_ * std::ssize(type.gates);
    const Value both = c.has(biases) ? own(c[biases]) : full(c.graph, {2 * width}, x_.dtype(), 0);
    from_input_ =
        dense_layer(x_, in_our_order(own(c[input_weight])), in_our_order(slice_axis(both, 0, 0, width)));
    weight_ = in_our_order(own(c[state_weight]));
    bias_ = in_our_order(slice_axis(both, 0, width, 2 * width));
    lengths_ = c.has(sequence_lengths)
                   ? cast(c[sequence_lengths], DType::int64)
                   : full(c.graph, {shape[1]}, DType::int64, static_cast<double>(shape[0]));
    const auto start = [&](RecurrentInput input, int64_t size) {
      return c.has(input) ? own(time_major(c[input])) : full(c.graph, {shape[1], size}, x_.dtype(), 0);
    };
    state_ = start(first_state, units_);
    memory_ = start(first_memory, is_lstm() ? units_ : 0);
  }

  /// The states at all steps, the last state, and the last memory.
  Values run() {
    const bool is_usual = !c_.has("clip") && !c_.has(peepholes) && !c_.flag("input_forget") &&
                          (!is_gru() || c_.flag("linear_before_reset")) && activations() == type_.activations;
    if (!is_usual) return run_unrolled();
    const Value no_projection = full(c_.graph, {0, units_}, x_.dtype(), 0);
    return call_all("_internal_recurrence",
                    {from_input_, weight_, bias_, no_projection, state_, memory_, lengths_},
                    {{"mode", type_.mode}, {"is_reversed", is_reversed_}});
  }

 private:
  bool is_lstm() const { return type_.gates.size() == 4; }
  bool is_gru() const { return type_.gates.size() == 3; }
  Value time_major(const Value& x) const { return c_.flag("layout") ? move_axes(x, {0}, {1}) : x; }
  Value own(const Value& x) const { return entry_at(x, 0, direction_); }
  Value gate(const Value& x, int64_t index, int axis = 1) const {
    return slice_axis(x, axis, index * units_, (index + 1) * units_);
  }

  Value in_our_order(const Value& rows) const {
    Values parts;
    for (const int64_t index : type_.gates) parts.push_back(gate(rows, index, 0));
    return concat(parts, 0);
  }

  std::vector<std::string_view> activations() const {
    if (!c_.has("activations")) return type_.activations;
    const std::vector<std::string_view> all = split_tuple(c_.text_of("activations"));
    const auto count = std::ssize(type_.activations);
    require(std::ssize(all) >= (direction_ + 1) * count, "activations ", all, " must name ", count,
            " for each direction");
    return {all.begin() + (direction_ * count), all.begin() + ((direction_ + 1) * count)};
  }

  Value activate(size_t index, const Value& x) const {
    const std::map<std::string_view, const char*> ours = {
        {"Sigmoid", "sigmoid"}, {"Tanh", "tanh"}, {"Relu", "relu"}, {"Softsign", "softsign"}};
    const auto found = ours.find(activations()[index]);
    require(found != ours.end(), "libmx lacks the activation ", activations()[index], " in recurrent layers");
    // The bound does not hold for an LSTM's memory.
    const double bound = index == 2 ? HUGE_VAL : c_.real("clip", HUGE_VAL);
    return call(found->second, {std::isinf(bound) ? x : clip(x, -bound, bound)});
  }

  // The next state and memory.
  std::pair<Value, Value> step(const Value& from_input) const {
    const Value from_state = dense_layer(state_, weight_, bias_);
    const Value sums = from_input + from_state;
    if (is_gru()) {
      const Value reset = activate(0, gate(sums, 0));
      const Value update = activate(0, gate(sums, 1));
      const Value recalled = c_.flag("linear_before_reset")
                                 ? reset * gate(from_state, 2)
                                 : dense_layer(reset * state_, gate(weight_, 2, 0), gate(bias_, 2, 0));
      return {(update * state_) + ((1 - update) * activate(1, gate(from_input, 2) + recalled)), memory_};
    }
    if (!is_lstm()) return {activate(0, sums), memory_};
    const auto opening = [&](int64_t index, const Value& memory) {
      const Value sum = gate(sums, index);
      return activate(
          0, c_.has(peepholes) ? sum + (memory * gate(own(c_[peepholes]), type_.gates[index], 0)) : sum);
    };
    const Value input = opening(0, memory_);
    const Value memory = ((c_.flag("input_forget") ? 1 - input : opening(1, memory_)) * memory_) +
                         (input * activate(1, gate(sums, 2)));
    return {opening(3, memory) * activate(2, memory), memory};
  }

  Values run_unrolled() {
    const int64_t steps = x_.shape()[0];
    require(steps >= 1 && steps <= 1 << 14, "with these attributes, a sequence must have 1 to ", 1 << 14,
            " steps, not ", steps);
    Values states(steps);
    for (int64_t count = 0; count < steps; ++count) {
      const int64_t time = is_reversed_ ? steps - 1 - count : count;
      const Value is_within = with_unit_axis(lengths_ > static_cast<double>(time), 1);
      const auto [state, memory] = step(entry_at(from_input_, 0, time));
      states[time] = masked(state, is_within);
      state_ = select(is_within, state, state_);
      memory_ = select(is_within, memory, memory_);
    }
    return {call("stack", states), state_, memory_};
  }

  const OnnxCall& c_;
  const CellType& type_;
  int64_t direction_;
  bool is_reversed_;
  Value x_;
  int64_t units_ = 0;
  Value from_input_;
  Value weight_;
  Value bias_;
  Value lengths_;
  Value state_;
  Value memory_;
};

Values recurrent_layer(const OnnxCall& c, const CellType& type) {
  const std::string_view way = c.choice("direction", {"forward", "reverse", "bidirectional"});
  std::array<Values, 3> parts;
  for (int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    const Values results = OnnxDirection(c, type, direction, way == "reverse" || direction == 1).run();
    for (size_t output = 0; output < parts.size(); ++output) parts[output].push_back(results[output]);
  }
  Values outputs;
  for (const Values& sides : parts) {
    const Value stacked = call("stack", sides, {{"axis", outputs.empty() ? 1 : 0}});
    outputs.push_back(c.flag("layout") ? move_axes(stacked, {-2}, {0}) : stacked);
  }
  return outputs;
}

void recurrent(const char* name, const CellType& type, OnnxSignature signature) {
  signature.attributes.insert(
      signature.attributes.begin(),
      {"activations", "activation_alpha", "activation_beta", "clip", "direction", "hidden_size", "layout"});
  onnx(name, signature, [type](const OnnxCall& c) { return recurrent_layer(c, type); });
}

const Family family([] {
  recurrent("RNN", {"rnn_tanh", {0}, {"Tanh"}}, {.inputs = 6});
  recurrent("GRU", {"gru", {1, 0, 2}, {"Sigmoid", "Tanh"}},
            {.inputs = 6, .attributes = {"linear_before_reset"}});
  recurrent("LSTM", {"lstm", {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}},
            {.inputs = 8, .attributes = {"input_forget"}});
});

}  // namespace
}  // namespace mx
