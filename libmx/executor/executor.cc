#include "mx/executor/executor.h"

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/ndarray/invoke.h"

namespace mx {
namespace {

void check_count(const Symbol& symbol, InputKind kind, const char* what, size_t given) {
  const std::vector<std::string> names = symbol.variable_names(kind);
  if (names.size() != given)
    fail("the symbol has ", names.size(), " ", what, " (", name_list(names), "), but got ", given);
}

size_t steps_per_task_in_training() {
  if (environment_integer("MXNET_EXEC_BULK_EXEC_TRAIN", 1) == 0) return 1;
  return std::max<int64_t>(0, environment_integer("MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN", 0));
}

}  // namespace

Executor::Executor(const Symbol& symbol, Context context, Binding binding)
    : symbol_(symbol.deep_copy()), context_(context), binding_(std::move(binding)), types_(symbol_) {
  check_count(symbol_, InputKind::arguments, "arguments", binding_.arguments.size());
  check_count(symbol_, InputKind::auxiliary, "auxiliary states", binding_.auxiliary.size());
  size_t argument = 0;
  size_t state = 0;
  for (const NodeRef& variable : types_.topology().variables(InputKind::all)) {
    const bool is_auxiliary = types_.topology().is_auxiliary(*variable);
    const NDArray& array =
        variables_.emplace_back(is_auxiliary ? binding_.auxiliary[state++] : binding_.arguments[argument]);
    require(!array.is_none(), is_auxiliary ? "auxiliary state " : "argument ", variable->name,
            " has no array");
    types_.type(*variable) = array.type();
    requests_.push_back(GradRequest::null);
    if (is_auxiliary) continue;
    const NDArray& gradient = binding_.gradients[argument];
    if (gradient.is_none()) binding_.requests[argument] = GradRequest::null;
    requests_.back() = binding_.requests[argument++];
    if (requests_.back() == GradRequest::null) continue;
    require(gradient.type() == array.type(), "the gradient of ", variable->name, " is ", gradient.type(),
            ", but the argument is ", array.type());
    gradients_.push_back(gradient);
  }
  types_.complete();
  for (const Entry& output : symbol_.outputs) outputs_.push_back(zeros(types_.type(output), context_));
  // Compiling the likely program now reports its errors at the bind.
  program({!gradients_.empty(), false, false});
}

const std::shared_ptr<const Program>& Executor::program(Variant variant) {
  std::shared_ptr<const Program>& compiled = programs_[variant];
  if (compiled) return compiled;
  CompileOptions options{variant.is_training, requests_};
  if (variant.is_monitored) options.extra_outputs = monitored_entries();
  if (variant.is_training) options.steps_per_task = steps_per_task_in_training();
  if (variant.is_stepped) options.steps_per_task = 1;
  return compiled = compile(symbol_, types_, options);
}

// Only one arena is kept, since only the last forward pass can have a backward pass.
Instance& Executor::instance_for(Variant variant) {
  const std::shared_ptr<const Program>& wanted = program(variant);
  if (!instance_ || &instance_->program() != wanted.get()) instance_.emplace(wanted, context_);
  return *instance_;
}

void Executor::forward(bool is_training) {
  Instance& instance = instance_for({is_training, static_cast<bool>(monitor_), false});
  std::vector<NDArray> results = outputs_;
  if (monitor_) {
    for (const Entry& entry : monitored_entries()) results.emplace_back(types_.type(entry), context_);
  }
  instance.attach(variables_, results);
  instance.forward();
  if (monitor_) report_to_monitor(std::span(results).subspan(outputs_.size()));
}

size_t Executor::forward_step(size_t step) {
  Instance& instance = instance_for({false, false, true});
  const size_t steps = instance.program().forward.size();
  if (step >= steps) return 0;
  instance.attach(variables_, outputs_);
  instance.forward_range(step);
  return steps - step - 1;
}

void Executor::backward(std::span<const NDArray> head_gradients) {
  if (gradients_.empty()) return;
  require(instance_.has_value(), "backward needs a forward pass first");
  require(head_gradients.size() <= outputs_.size(), "the symbol has ", outputs_.size(), " outputs, but got ",
          head_gradients.size(), " head gradients");
  std::vector<NDArray> heads(head_gradients.begin(), head_gradients.end());
  heads.resize(outputs_.size());
  for (size_t index = 0; index < heads.size(); ++index) {
    if (!instance_->program().needs_head_gradient[index]) continue;
    const std::string name = symbol_.outputs[index].name();
    require(!heads[index].is_none(), "backward needs a head gradient for ", name,
            ", which is not the output of a loss layer");
    require(heads[index].shape() == outputs_[index].shape(), "the head gradient for ", name, " has shape ",
            heads[index].shape(), ", but the output has shape ", outputs_[index].shape());
    const DType dtype = outputs_[index].dtype();
    if (heads[index].dtype() != dtype) heads[index] = invoke("Cast", {&heads[index], 1}, {{"dtype", dtype}});
    // The pass may write a gradient before it has read all of an array that is both.
    if (std::ranges::any_of(gradients_,
                            [&](const NDArray& gradient) { return gradient.overlaps(heads[index]); })) {
      heads[index] = invoke("_copyto", {&heads[index], 1});
    }
  }
  instance_->backward(heads, gradients_);
}

void Executor::set_monitor(Monitor monitor, bool sees_inputs) {
  monitor_ = std::move(monitor);
  monitor_sees_inputs_ = sees_inputs;
}

std::vector<Entry> Executor::monitored_entries() const {
  std::vector<Entry> entries = symbol_.internals().outputs;
  std::erase_if(entries, [](const Entry& entry) { return entry.node->is_variable(); });
  return entries;
}

void Executor::report_to_monitor(std::span<const NDArray> values) const {
  const Topology& topology = types_.topology();
  std::vector<NDArray> by_entry(topology.entry_count());
  auto next_variable = variables_.begin();
  auto next_value = values.begin();
  for (const NodeRef& node : topology.nodes()) {
    for (size_t input = 0; monitor_sees_inputs_ && input < node->inputs.size(); ++input) {
      const NDArray& value = by_entry[topology.entry(node->inputs[input])];
      if (!value.is_none()) monitor_(text(node->name, "_", node->op->inputs()[input].name), value);
    }
    for (const Entry& output : outputs_of(node).outputs) {
      const NDArray& value = by_entry[topology.entry(output)] =
          node->is_variable() ? *next_variable++ : *next_value++;
      if (monitor_sees_inputs_ || !node->is_variable()) monitor_(output.name(), value);
    }
  }
}

std::string Executor::describe() {
  return symbol_.describe() + program({!gradients_.empty(), false, false})->describe();
}

}  // namespace mx
