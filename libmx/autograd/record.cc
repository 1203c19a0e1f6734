#include "gradient_trace.h"
#include "mx/autograd/tape.h"
#include "mx/common/error.h"
#include "mx/graph/registry.h"
#include "mx/ndarray/array_set.h"
#include "mx/operator/window.h"
#include "mx/profiler/spans.h"

namespace mx::autograd {
namespace {

class KernelBackward final : public Backward {
 public:
  /// Saves the inputs that the gradient needs. Make it before the kernel runs.
  KernelBackward(const TapeNode& node, const Invocation& call, const Arrays& outputs)
      : origin_(call.called()), forward_call_(profiler::current_call(origin_.name).number) {
    key_.op = call.op;
    key_.is_training = call.is_training;
    for (const NDArray& input : call.inputs) key_.in_types.push_back(input.type());
    for (const NDArray& output : outputs)
      key_.out_types.push_back(output.is_none() ? TensorType() : output.type());
    for (const Entry& input : node.inputs) key_.is_wanted.push_back(tape_node(input.node).requires_gradient);
    key_.has_out_grad.assign(outputs.size(), true);
    trace_ = trace_gradient(key_);
    saved_.reserve(call.inputs.size() + outputs.size());
    save(call.inputs);
  }

  /// Call it with the outputs once the kernel has been pushed.
  void save(std::span<const NDArray> arrays) {
    for (const NDArray& array : arrays)
      saved_.push_back(trace_->reads[saved_.size()] ? SavedArray(array) : SavedArray());
  }

  Arrays run(const NodeRef& node, const Arrays& out_grads, const std::vector<bool>& is_wanted) override {
    const std::shared_ptr<const GradientTrace> trace = trace_for(out_grads, is_wanted);
    if (!trace->error.empty()) fail(trace->error);
    const Operator& op = *key_.op;
    const profiler::CallScope profiled(origin_.name, forward_call_, ++runs_);
    const size_t input_count = node->inputs.size();
    Arrays operands(saved_.size());
    Arrays results(trace->inputs.size());
    at_place([&] { return text("gradient of ", op.name()); },
             [&] {
               for (size_t index = 0; index < saved_.size(); ++index) {
                 if (!trace->reads[index]) continue;
                 const auto output = static_cast<int>(index - input_count);
                 operands[index] =
                     index < input_count
                         ? restore_at(saved_[index], node->inputs[index], op.inputs()[index].name)
                         : restore_at(saved_[index], {node, output}, op.outputs()[output].name);
               }
               operands.append(out_grads.begin(), out_grads.end());
               evaluate_and_record(trace->graph, std::move(operands), results, true);
             });
    Arrays gradients(input_count);
    for (size_t index = 0; index < results.size(); ++index)
      gradients[trace->inputs[index]] = std::move(results[index]);
    return gradients;
  }

  std::vector<bool> needed_out_grads(const Node& node, const std::vector<bool>& is_wanted) const override {
    const std::shared_ptr<const GradientTrace> trace = trace_for({}, is_wanted);
    if (!trace->error.empty()) return Backward::needed_out_grads(node, is_wanted);
    return {trace->reads.begin() + std::ssize(saved_), trace->reads.end()};
  }
  bool starts_gradient() const override { return key_.op->traits().is_loss_head; }

 private:
  // Less may be asked for than was prepared for. Without `out_grads`, every output has one.
  std::shared_ptr<const GradientTrace> trace_for(const Arrays& out_grads,
                                                 const std::vector<bool>& is_wanted) const {
    if (is_wanted == key_.is_wanted && std::ranges::none_of(out_grads, &NDArray::is_none)) return trace_;
    GradientKey key = key_;
    key.is_wanted = is_wanted;
    for (size_t index = 0; index < out_grads.size(); ++index)
      key.has_out_grad[index] = !out_grads[index].is_none();
    return trace_gradient(key);
  }

  const Definition& origin_;  // the operator that the user called
  uint64_t forward_call_;     // the profiler's number for that call
  uint64_t runs_ = 0;
  GradientKey key_;
  std::shared_ptr<const GradientTrace> trace_;
  std::vector<SavedArray> saved_;  // the inputs, then the outputs
};

class PassThrough final : public Backward {
 public:
  Arrays run(const NodeRef& /*node*/, const Arrays& out_grads,
             const std::vector<bool>& /*is_wanted*/) override {
    return out_grads;
  }
  std::vector<bool> needed_out_grads(const Node& /*node*/,
                                     const std::vector<bool>& is_wanted) const override {
    return is_wanted;
  }
};

// Whether `output` is on the tape already, and a gradient flows into its old value or its new one.
bool changes_gradient(const TapeNode& writer, const NDArray& output) {
  if (output.is_none() || output.tape_entry() == nullptr) return false;
  const TapeNode& old = tape_node(output.tape_entry()->node);
  return writer.requires_gradient || (old.requires_gradient && !old.is_freed);
}

void attach_result(const std::shared_ptr<TapeNode>& node, size_t index, const NDArray& output) {
  const Entry made{node, static_cast<int>(index)};
  std::shared_ptr<TapeEntry>& entry = output.tape_entry();
  if (changes_gradient(*node, output)) {
    entry->is_overwritten = true;
  } else if (entry != nullptr) {
    static_cast<Entry&>(*entry) = made;  // it stays linked to its views, or to the array behind it
    return;
  }
  entry = std::make_shared<TapeEntry>(TapeEntry{made});
}

// Records `call` around `compute`, which fills in `outputs`.
void record(const Invocation& call, Arrays& outputs, FunctionRef<void()> compute) {
  const std::shared_ptr<TapeNode> node = make_tape_node(call.op, call.inputs);
  std::unique_ptr<KernelBackward> backward;
  if (node->requires_gradient && !call.op->traits().has_zero_gradient) {
    backward = std::make_unique<KernelBackward>(*node, call, outputs);
  }
  for (const NDArray& output : outputs) {
    check_writable(output);
    const TapeEntry* base =
        output.is_none() || !output.tape_entry() ? nullptr : output.tape_entry()->base.get();
    require(base == nullptr || !(base->is_overwritten || changes_gradient(*node, output)),
            "cannot write through a view while recording, because the array "
            "behind it would miss the gradient; assign to that array, as in x[i] = x[i] + y");
  }
  compute();
  if (backward) backward->save(outputs);
  node->backward = std::move(backward);
  for (size_t index = 0; index < outputs.size(); ++index) attach_result(node, index, outputs[index]);
}

constexpr auto run_and_record = [](const Invocation& call, Arrays& outputs) {
  if (!is_recording()) return run_kernel(call, outputs);
  record(call, outputs, [&] { run_kernel(call, outputs); });
};

// Records `view`, which exists already, as the result of an operator on `array`.
NDArray record_view(const NDArray& view, const NDArray& array, std::string_view name, Attributes attributes) {
  Arrays outputs(1);
  record({Registry::get().at(name).create(std::move(attributes)), {&array, 1}}, outputs,
         [&] { outputs[0] = view; });
  const std::shared_ptr<TapeEntry>& source = array.tape_entry();
  view.tape_entry()->base = source->base ? source->base : source;
  return view;
}

}  // namespace

void record_call(const OperatorRef& op, std::span<const NDArray> inputs, const Arrays& outputs,
                 FunctionRef<void()> compute) {
  if (!is_recording()) return compute();
  const std::shared_ptr<TapeNode> sources = make_tape_node(op, inputs);
  compute();
  for (int output = 0; output < std::ssize(outputs); ++output) {
    const Entry result = entry_of(outputs[output]);
    TapeNode& node = tape_node(result.node);
    node.result_of.push_back({result.output, {sources, output}});
    if (output > 0 && result.node == entry_of(outputs[output - 1]).node) continue;
    for (const Entry& source : sources->inputs) {
      if (tape_node(source.node).requires_gradient) node.control_dependencies.push_back(source.node);
    }
    node.requires_gradient = node.requires_gradient || sources->requires_gradient;
  }
}

void overwrite(const NDArray& array, FunctionRef<void()> write) {
  check_writable(array);
  if (!is_recording() || array.tape_entry() == nullptr) return write();
  const NDArray constants = array.alias();
  Arrays outputs = {array};
  record({Registry::get().at("_copyto").create({}), {&constants, 1}}, outputs, write);
}

void copy_all(std::vector<NDArray> sources, std::span<const NDArray> targets) {
  ArraySet written;
  for (size_t index = 0; index < sources.size(); ++index) {
    if (written.overlaps(sources[index])) sources[index] = apply("_copyto", {&sources[index], 1});
    written.add(targets[index]);
  }
  for (size_t index = 0; index < sources.size(); ++index)
    apply("_copyto", {&sources[index], 1}, {}, targets[index]);
}

void join_outputs(const OperatorRef& op, Arrays& outputs) {
  const std::shared_ptr<TapeNode> node = make_tape_node(op, outputs);
  node->backward = std::make_unique<PassThrough>();
  for (NDArray& output : outputs) output = output.alias();
  attach_outputs(node, outputs);
}

void apply(const Invocation& call, Arrays& outputs) {
  const auto compute = [&] { invoke(call, outputs, run_and_record); };
  if (!is_recording() || !call.op->is_expansion()) return compute();
  record_call(call.op, call.inputs, outputs, compute);
}

NDArray apply(std::string_view name, std::span<const NDArray> inputs, Attributes attributes, NDArray output) {
  const OperatorRef op = Registry::get().at(name).create_for(std::move(attributes), inputs.size());
  Arrays outputs(op->visible_outputs());
  outputs[0] = std::move(output);
  apply({op, inputs, is_training()}, outputs);
  return outputs[0];
}

void evaluate_and_record(const Graph& graph, Arrays inputs, Arrays& outputs, bool may_alias) {
  evaluate(graph, std::move(inputs), outputs, run_and_record, may_alias);
}

NDArray slice(const NDArray& array, int64_t begin, int64_t end) {
  NDArray view = array.slice(begin, end);
  if (!is_recording()) return view;
  return record_view(view, array, "_internal_slice",
                     Window(array.shape()).narrow(0, {begin, end - begin}).attributes());
}

NDArray at(const NDArray& array, int64_t index) {
  NDArray view = array.at(index);
  return is_recording() ? reshape(slice(array, index, index + 1), view.shape()) : view;
}

NDArray reshape(const NDArray& array, const Shape& shape) {
  NDArray view = array.reshaped(shape);
  if (!is_recording()) return view;
  const int64_t elements = array.shape().elements();
  const NDArray source =
      shape.elements() == elements ? array : slice(reshape(array, {elements}), 0, shape.elements());
  return record_view(view, source, "_internal_reshape", {{"shape", shape}});
}

}  // namespace mx::autograd
