#include "mx/ndarray/array_operator.h"

#include "mx/common/error.h"
#include "mx/profiler/spans.h"

namespace mx {
namespace {

thread_local LastingStates* lasting_states = nullptr;

/// What a forward pass leaves for its backward pass. The hidden output owns it.
struct ForwardRecord {
  /// The memory of that output. The array covers only `element`, so no operator can spoil the rest.
  struct Token {
    int64_t element;
    const ForwardRecord* record;
  };

  std::shared_ptr<OperatorState> state;
  Arrays mutated_inputs;  // none in the place of the others
  Token token{0, this};
};

NDArray state_array(const std::shared_ptr<ForwardRecord>& record) {
  return NDArray::borrow(&record->token, {{1}, DType::int64}, record);
}

// Steps pass arrays on without copying, so a backward step gets the very storage of `state_array`.
const ForwardRecord& record_in(const NDArray& array) {
  return *array.view().as<ForwardRecord::Token>()->record;
}

class ArrayBackward final : public ArrayKernel {
 public:
  void infer(Inference& io) const override { layout_.infer(io); }
  void infer_dtypes(Inference& /*io*/) const override {}

  Arrays apply(const Invocation& call, Types /*types*/) const override {
    const ForwardRecord& record = record_in(call.inputs.back());
    const auto operand = [&](const BackwardLayout::Slot& slot) {
      return slot.position < 0 ? NDArray() : call.inputs[slot.position].alias();
    };
    ArrayCall arrays{.inputs = record.mutated_inputs, .is_training = call.is_training};
    for (size_t input = 0; input < layout_.inputs.size(); ++input) {
      if (arrays.inputs[input].is_none()) arrays.inputs[input] = operand(layout_.inputs[input]);
      arrays.input_types.push_back(layout_.inputs[input].type);
    }
    for (size_t output = 0; output + 1 < layout_.outputs.size(); ++output) {
      arrays.outputs.push_back(operand(layout_.outputs[output]));
      // A copy: the operator may write to it, and one array may be the gradient of several values.
      const NDArray out_grad = operand(layout_.out_grads[output]);
      arrays.out_grads.push_back(out_grad.is_none() ? out_grad : invoke("_copyto", {&out_grad, 1}));
      arrays.output_types.push_back(layout_.outputs[output].type);
    }
    const LastingStates::Scope nested(nullptr);
    Arrays results;
    for (const NDArray& gradient : record.state->backward(arrays)) {
      if (!gradient.is_none()) results.push_back(gradient.alias());
    }
    return results;
  }

 private:
  void fields(Fields& /*fields*/) override {}
  void validate() override { layout_ = BackwardLayout(attributes()); }
  bool ports(Ports& ports) const override {
    layout_.ports(ports);
    return true;
  }

  BackwardLayout layout_;
};

// It is not in the registry, so neither a user nor a file can give it operands.
const Definition& backward_definition() {
  static const auto* const definition = new Definition{.name = "_backward_Custom",
                                                       .traits = {.reads_values = true},
                                                       .make_default = std::make_unique<ArrayBackward>};
  return *definition;
}

}  // namespace

void ArrayKernel::run(const KernelCall& /*call*/) const {
  fail("it needs arrays, so it cannot be part of a plan");
}

void run_array_kernel(const Invocation& call, Types types, Arrays& outputs) {
  std::vector<View> described;
  for (const TensorType& type : types) described.push_back({nullptr, type.shape, type.dtype});
  const profiler::KernelSpan span(profiler::current_call(call.called().name), call.op->name(), described);
  const Arrays results = static_cast<const ArrayKernel&>(*call.op).apply(call, types);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const NDArray& result = results[index];
    const bool is_state = index + 1 == outputs.size() && call.op->outputs()[index].is_hidden;
    outputs[index] =
        outputs[index].is_none() || is_state ? result : invoke("_copyto", {&result, 1}, {}, outputs[index]);
  }
}

Arrays ArrayOperator::apply(const Invocation& call, Types types) const {
  const auto record = std::make_shared<ForwardRecord>();
  ArrayCall arrays{.output_types = {types.begin(), types.end() - 1}, .is_training = call.is_training};
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    arrays.inputs.push_back(call.inputs[input].alias());
    arrays.input_types.push_back(call.inputs[input].type());
    record->mutated_inputs.push_back(mutates(input, true) ? arrays.inputs.back() : NDArray());
  }
  LastingStates* const lasting = lasting_states;
  const LastingStates::Scope nested(nullptr);
  record->state = lasting == nullptr ? make_state(arrays) : lasting->next(*this, arrays);
  // The state may keep its arrays. If those went on the tape, which keeps the state, neither would be freed.
  Arrays results;
  for (const NDArray& output : record->state->forward(arrays)) results.push_back(output.alias());
  results.push_back(state_array(record));
  return results;
}

Values ArrayOperator::gradient(const Grad& g) const {
  BackwardNeeds needs = backward_needs();
  const bool is_loss = std::ranges::count(needs.out_grads, true) == 0;
  if (!is_loss && std::ranges::none_of(g.out_grad, [](const Value& flow) { return static_cast<bool>(flow); }))
    return {};
  for (size_t input = 0; input < g.in.size(); ++input) {
    if (mutates(input, true)) needs.inputs[input] = false;
  }
  needs.out_grads.push_back(false);
  needs.outputs.push_back(true);
  return BackwardLayout::apply(backward_definition(), g, needs);
}

void ArrayOperator::add_state_port(Ports& ports) { ports.output("state").of_dtype(DType::int64).hidden(); }

void ArrayOperator::infer_state_shape(Inference& io) {
  io.set_output(io.output_count() - 1, {1});
  io.set_output_dtype(io.output_count() - 1, DType::int64);
}

LastingStates::Scope::Scope(LastingStates* states) : outer_(std::exchange(lasting_states, states)) {
  if (states == nullptr) return;
  for (auto& [op, uses] : states->uses_) uses.in_this_pass = 0;
}

LastingStates::Scope::~Scope() { lasting_states = outer_; }

std::shared_ptr<OperatorState> LastingStates::next(const ArrayOperator& op, const ArrayCall& call) {
  Uses& uses = uses_[&op];
  if (uses.in_this_pass == uses.kept.size()) uses.kept.emplace_back();
  Kept& kept = uses.kept[uses.in_this_pass++];
  if (!kept.state || kept.input_types != call.input_types) kept = {call.input_types, op.make_state(call)};
  return kept.state;
}

}  // namespace mx
