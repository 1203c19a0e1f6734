#include "mx/runtime/cached_op.h"

#include "instance_pool.h"
#include "mx/autograd/tape.h"
#include "mx/common/error.h"
#include "mx/common/shape_mode.h"
#include "mx/compiler/lower.h"
#include "mx/compiler/storage_types.h"
#include "mx/ndarray/sparse.h"
#include "mx/operator/expression.h"
#include "mx/operator/registry.h"
#include "mx/storage/shared_memory.h"

namespace mx {
namespace {

using autograd::SavedArray;

constexpr size_t most_programs = 32;

void check_flags(const Attributes& flags) {
  Fields fields;
  for (const char* name : {"static_alloc", "static_shape", "inline_limit", "forward_bulk_size",
                           "backward_bulk_size", "data_indices", "param_indices", "subgraph", "is_dynamic"}) {
    fields.ignored(name, "string");
  }
  at_place([] { return "CachedOp"; }, [&] { fields.parse(flags); });
}

// The instance must not hold arrays that are on the tape, since the tape holds the instance.
std::vector<NDArray> aliases_of(std::span<const NDArray> arrays) {
  std::vector<NDArray> aliases;
  for (const NDArray& array : arrays) aliases.push_back(array.alias());
  return aliases;
}

/// Owns the instance of one recorded call, whose arena holds what the backward pass needs.
class CompiledBackward final : public autograd::Backward {
 public:
  CompiledBackward(std::shared_ptr<Instance> instance, std::span<const NDArray> inputs, const Arrays& outputs,
                   std::vector<GradRequest> requests)
      : instance_(std::move(instance)), requests_(std::move(requests)), inputs_(aliases_of(inputs)) {
    const Program& program = instance_->program();
    for (size_t index = 0; index < inputs.size(); ++index) {
      versions_.push_back(inputs[index].version());
      if (program.is_read_by_backward[index]) saved_.emplace_back(inputs[index]);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (program.backward_reads_output(index)) saved_.emplace_back(outputs[index]);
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

 private:
  Arrays run_compiled(Arrays heads) const {
    const Program& program = instance_->program();
    const GradientSources& sources = program.sources;
    std::vector<uint8_t> is_present;
    for (size_t index = 0; index < heads.size(); ++index) {
      const TensorType& type = program.graph.types[program.graph.outputs[index]];
      is_present.push_back(heads[index].is_none() ? 0 : 1);
      if (!program.needs_head_gradient(index)) {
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
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (requests_[index] == GradRequest::null) continue;
      const int source =
          sources.of_gradient.empty() ? GradientSources::always : sources.of_gradient[targets.size()];
      targets.emplace_back(inputs_[index].type(), context_for_results(inputs_[index].context()));
      if (source == GradientSources::always || is_present[source] != 0)
        gradients[index] = targets.back().alias();
    }
    instance_->backward(heads, targets);
    return gradients;
  }

  // A compiled pass leaves nothing to differentiate, so both passes run again, step by step.
  Arrays run_recorded(const NodeRef& node, const Arrays& out_grads,
                      const std::vector<bool>& is_wanted) const {
    Graph graph(instance_->program().graph.is_training);
    Arrays operands;
    Values inputs;
    Values variables;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const NDArray& input = inputs_[index];
      // Running statistics must not be updated twice, and later calls may have moved them on.
      const bool is_mutated = node->op->mutates(index, graph.is_training);
      require(is_mutated || input.version() == versions_[index], "input ", index,
              " was overwritten after it was recorded");
      operands.push_back(is_mutated
                             ? invoke("_copyto", {&input, 1})
                             : autograd::restore_at(SavedArray(input), node->inputs[index], "an input"));
      inputs.push_back(graph.add_input(input.type()));
      if (is_wanted[index]) variables.push_back(inputs.back());
    }
    const Values outputs = graph.apply(node->op, inputs);
    Values flowing;
    for (const NDArray& gradient : out_grads) {
      flowing.push_back(gradient.is_none() ? Value() : graph.add_input(gradient.type()));
      if (!gradient.is_none()) operands.push_back(gradient);
    }
    const Values found = differentiate(graph, outputs, flowing, variables);
    for (size_t index = 0; index < found.size(); ++index)
      graph.outputs.push_back((found[index] ? found[index] : zeros_like(variables[index])).id());
    graph.remove_dead_steps();
    for (const Step& step : graph.steps) {
      require(!step.op->traits().is_random, step.place,
              " is random, so the gradient cannot be recorded; call the operators eagerly instead");
    }
    Arrays results(found.size());
    autograd::evaluate_and_record(graph, std::move(operands), results, true);
    Arrays gradients(inputs_.size());
    auto* next = results.begin();
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (is_wanted[index]) gradients[index] = std::move(*next++);
    }
    return gradients;
  }

  std::shared_ptr<Instance> instance_;
  std::vector<GradRequest> requests_;
  std::vector<NDArray> inputs_;
  std::vector<uint64_t> versions_;
  std::vector<SavedArray> saved_;
};

}  // namespace

CachedOp::CachedOp(const Symbol& symbol, const Attributes& flags)
    : symbol_(std::make_shared<const Symbol>(symbol.deep_copy())),
      op_(Registry::get().at("_internal_call").create({}, {symbol_})),
      can_be_compiled_(!depends_on_values(*symbol_) && !makes_sparse(*symbol_)),
      has_sparse_gradient_(makes_sparse_gradient(*symbol_)),
      programs_(most_programs),
      instances_(std::make_shared<InstancePool>()) {
  check_flags(flags);
}

void CachedOp::call(std::span<const NDArray> inputs, Arrays& outputs) {
  if (inputs.size() != op_->inputs().size()) {
    fail("the CachedOp takes ", op_->inputs().size(), " inputs (",
         name_list(symbol_->variable_names(InputKind::all)), "), but got ", inputs.size());
  }
  require(outputs.empty() || outputs.size() == symbol_->outputs.size(), "the CachedOp has ",
          symbol_->outputs.size(), " outputs, but got ", outputs.size(), " arrays to write to");
  const bool is_sparse =
      std::ranges::any_of(inputs, &NDArray::is_sparse) || (has_sparse_gradient_ && autograd::is_recording());
  if (!monitor_ && (!can_be_compiled_ || is_sparse))
    return autograd::apply({op_, inputs, autograd::is_training()}, outputs);
  const Arrays results = monitor_ ? call_monitored(inputs) : call_compiled(inputs);
  outputs.resize(results.size());
  for (size_t index = 0; index < results.size(); ++index) {
    const NDArray& result = results[index];
    outputs[index] =
        outputs[index].is_none() ? result : autograd::apply("_copyto", {&result, 1}, {}, outputs[index]);
  }
}

Arrays CachedOp::call_compiled(std::span<const NDArray> inputs) {
  CompileOptions options{.is_training = autograd::is_training(),
                         .steps_per_task = steps_per_task(),
                         .allows_absent_heads = true};
  const std::shared_ptr<autograd::TapeNode> node =
      autograd::is_recording() ? autograd::make_tape_node(op_, inputs) : nullptr;
  const bool has_backward = node && node->requires_gradient;
  for (size_t index = 0; has_backward && index < inputs.size(); ++index) {
    options.requests.push_back(autograd::tape_node(node->inputs[index].node).requires_gradient
                                   ? GradRequest::write
                                   : GradRequest::null);
  }
  const std::shared_ptr<const Program> program = program_for(inputs, options);
  const Context context = inputs.empty() ? Context() : context_for_results(inputs[0].context());
  Arrays outputs;
  for (size_t index = 0; index < program->forward_output_count; ++index) {
    outputs.push_back(NDArray(program->graph.types[program->graph.outputs[index]], context));
  }

  std::shared_ptr<Instance> instance = instances_->lend(program, context);
  if (node) {
    instance->attach(aliases_of(inputs), aliases_of(outputs));
  } else {
    instance->attach(inputs, outputs);
  }
  instance->forward();
  if (has_backward)
    node->backward =
        std::make_unique<CompiledBackward>(std::move(instance), inputs, outputs, options.requests);
  if (node) autograd::attach_outputs(node, outputs);
  return outputs;
}

std::shared_ptr<const Program> CachedOp::program_for(std::span<const NDArray> inputs,
                                                     const CompileOptions& options) {
  std::string key =
      text(options.is_training, " ", options.steps_per_task, " ", team_size(), " ", is_numpy_shape());
  for (size_t index = 0; index < inputs.size(); ++index) {
    append_type_key(key, inputs[index].type(),
                    !options.requests.empty() && options.requests[index] != GradRequest::null);
  }
  return programs_.get(key, [&] {
    std::vector<TensorType> types;
    for (const NDArray& input : inputs) types.push_back(input.type());
    return compile(*symbol_, infer_for(*symbol_, types), options);
  });
}

}  // namespace mx
