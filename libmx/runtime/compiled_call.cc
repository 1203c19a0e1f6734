#include "instance.h"
#include "mx/autograd/tape.h"
#include "mx/common/error.h"
#include "mx/compiler/lower.h"
#include "mx/ndarray/sparse.h"
#include "mx/operator/expression.h"
#include "mx/runtime/program.h"
#include "mx/storage/shared_memory.h"

namespace mx {
namespace {

using autograd::SavedArray;

// The instance must not hold arrays that are on the tape, since the tape holds the instance.
std::vector<NDArray> aliases_of(std::span<const NDArray> arrays) {
  std::vector<NDArray> aliases;
  for (const NDArray& array : arrays) aliases.push_back(array.alias());
  return aliases;
}

/// Owns the instance of one recorded call, whose arena holds what the backward pass needs.
class CompiledBackward final : public autograd::Backward {
 public:
  CompiledBackward(std::unique_ptr<Instance> instance, std::span<const NDArray> inputs, const Arrays& outputs)
      : instance_(std::move(instance)), inputs_(aliases_of(inputs)) {
    const Plan& plan = instance_->plan();
    for (size_t index = 0; index < inputs.size(); ++index) {
      versions_.push_back(inputs[index].variable()->version());
      if (plan.is_read_by_backward[index]) saved_.emplace_back(inputs[index]);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (plan.backward_reads_output(index)) saved_.emplace_back(outputs[index]);
    }
  }

  Arrays run(const NodeRef& node, const Arrays& out_grads, const std::vector<bool>& is_wanted) override {
    return at_place([] { return "gradient of a CachedOp"; },
                    [&] {
                      for (const SavedArray& saved : saved_) saved.restore("an array");
                      return autograd::is_recording() ? run_recorded(node, out_grads, is_wanted)
                                                      : run_compiled(out_grads);
                    });
  }

  std::vector<bool> needed_out_grads(const Node& /*node*/,
                                     const std::vector<bool>& is_wanted) const override {
    const Plan& plan = instance_->plan();
    std::vector<bool> is_gradient_wanted;
    for (const size_t input : plan.differentiated) is_gradient_wanted.push_back(is_wanted[input]);
    std::vector<bool> is_needed = plan.sources.heads_behind(is_gradient_wanted, plan.forward_output_count);
    for (size_t head = 0; head < is_needed.size(); ++head)
      is_needed[head] = is_needed[head] && plan.needs_head_gradient(head);
    return is_needed;
  }
  bool starts_gradient() const override { return instance_->plan().has_loss_head; }

 private:
  Arrays run_compiled(Arrays heads) const {
    const Plan& plan = instance_->plan();
    const GradientSources& sources = plan.sources;
    std::vector<uint8_t> is_present;
    for (size_t index = 0; index < heads.size(); ++index) {
      const TensorType& type = plan.output_type(index);
      is_present.push_back(heads[index].is_none() ? 0 : 1);
      if (!plan.needs_head_gradient(index)) {
        heads[index] = {};
      } else {
        heads[index] =
            heads[index].is_none() ? zeros(type, {}) : to_storage(heads[index], StorageType::dense).alias();
      }
    }
    if (!sources.of_gradient.empty()) {
      sources.add_joins(is_present);
      heads.push_back(NDArray({{std::ssize(is_present)}, DType::uint8}));
      heads.back().copy_from_host(is_present.data(), is_present.size());
    }
    Arrays gradients(inputs_.size());
    std::vector<NDArray> targets;
    for (const size_t index : plan.differentiated) {
      const bool has_flow =
          sources.of_gradient.empty() || is_present[sources.of_gradient[targets.size()]] != 0;
      targets.emplace_back(inputs_[index].type(), context_for_results(inputs_[index].context()));
      if (has_flow) gradients[index] = targets.back().alias();
    }
    instance_->backward(heads, targets);
    return gradients;
  }

  // A compiled pass leaves nothing to differentiate, so both passes run again, step by step.
  Arrays run_recorded(const NodeRef& node, const Arrays& out_grads,
                      const std::vector<bool>& is_wanted) const {
    Graph graph(instance_->plan().graph.is_training);
    Arrays operands;
    Values inputs;
    Values variables;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const NDArray& input = inputs_[index];
      // Running statistics must not be updated twice, and later calls may have moved them on.
      const bool is_mutated = node->op->mutates(index, graph.is_training);
      require(is_mutated || input.variable()->version() == versions_[index], "input ", index,
              " was overwritten after it was recorded");
      operands.push_back(is_mutated
                             ? invoke("_copyto", {&input, 1})
                             : autograd::restore_at(SavedArray(input), node->inputs[index], "an input"));
      inputs.push_back(graph.add_input(input.type()));
      if (is_wanted[index]) variables.push_back(inputs.back());
    }
    std::vector<TensorType> output_types;
    for (size_t index = 0; index < out_grads.size(); ++index)
      output_types.push_back(instance_->plan().output_type(index));
    const TypeInference blank(*node->op->subgraphs()[0]);
    const Values outputs = lower(graph, infer_for(blank, types_of(inputs_), output_types), inputs);
    Values flowing;
    for (const NDArray& gradient : out_grads) {
      flowing.push_back(gradient.is_none() ? Value() : graph.add_input(gradient.type()));
      if (!gradient.is_none()) operands.push_back(gradient);
    }
    const Values found = differentiate(graph, outputs, flowing, variables);
    for (const Value& gradient : found) {
      if (gradient) graph.outputs.push_back(gradient.id());
    }
    graph.remove_dead_steps();
    for (const Step& step : graph.steps) {
      require(!step.op->traits().is_random, step.place,
              " is random, so the gradient cannot be recorded; call the operators eagerly instead");
    }
    Arrays results(graph.outputs.size());
    autograd::evaluate_and_record(graph, std::move(operands), results, true);
    Arrays gradients(inputs_.size());
    auto* next = results.begin();
    auto next_found = found.begin();
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (is_wanted[index] && *next_found++) gradients[index] = std::move(*next++);
    }
    return gradients;
  }

  std::unique_ptr<Instance> instance_;
  std::vector<NDArray> inputs_;
  std::vector<uint64_t> versions_;
  std::vector<SavedArray> saved_;
};

}  // namespace

Arrays call_compiled(const std::shared_ptr<PlanCache>& segment, std::span<const NDArray> inputs,
                     Types input_types, Types output_types, Context context) {
  PassOptions pass{.is_training = autograd::is_training(),
                   .steps_per_task = steps_per_task(),
                   .allows_absent_heads = true};
  const std::shared_ptr<autograd::TapeNode> node =
      autograd::is_recording() ? autograd::make_tape_node(segment->op(), inputs) : nullptr;
  const bool has_backward = node && node->requires_gradient;
  for (size_t index = 0; has_backward && index < inputs.size(); ++index) {
    const bool is_wanted = autograd::tape_node(node->inputs[index].node).requires_gradient;
    pass.requests.push_back(is_wanted ? GradRequest::write : GradRequest::null);
  }
  const std::shared_ptr<const Plan> plan = segment->plan_for(input_types, output_types, pass);
  Arrays outputs;
  for (size_t index = 0; index < plan->forward_output_count; ++index)
    outputs.push_back(NDArray(plan->output_type(index), context));

  auto instance = std::make_unique<Instance>(segment, plan);
  has_backward ? instance->attach(aliases_of(inputs), aliases_of(outputs))
               : instance->attach(inputs, outputs);
  instance->forward();
  if (has_backward) node->backward = std::make_unique<CompiledBackward>(std::move(instance), inputs, outputs);
  if (node) autograd::attach_outputs(node, outputs);
  return outputs;
}

}  // namespace mx
