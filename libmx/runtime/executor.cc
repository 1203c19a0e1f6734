#include "mx/runtime/executor.h"

#include <ranges>

#include "interpretation.h"
#include "mx/common/error.h"
#include "mx/compiler/storage_types.h"
#include "mx/ndarray/array_set.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace {

void check_count(const Symbol& symbol, InputKind kind, const char* what, size_t given) {
  const std::vector<std::string> names = symbol.variable_names(kind);
  if (names.size() != given)
    fail("the symbol has ", names.size(), " ", what, " (", name_list(names), "), but got ", given);
}

}  // namespace

bool differ_only_in_unit_axes(const Shape& a, const Shape& b) {
  const auto long_axes = std::views::filter([](int64_t size) { return size != 1; });
  return std::ranges::equal(a | long_axes, b | long_axes);
}

Executor::Executor(const Symbol& symbol, Context context, Binding binding)
    : symbol_(symbol.deep_copy()),
      context_(context),
      binding_(std::move(binding)),
      types_(symbol_),
      variable_nodes_(types_.topology().variables(InputKind::all)),
      can_be_compiled_(!depends_on_values(symbol_) && !makes_sparse(symbol_)) {
  check_count(symbol_, InputKind::arguments, "arguments", binding_.arguments.size());
  check_count(symbol_, InputKind::auxiliary, "auxiliary states", binding_.auxiliary.size());
  size_t argument = 0;
  size_t state = 0;
  std::vector<StorageType> storages;
  for (const NodeRef& variable : variable_nodes_) {
    const bool is_auxiliary = types_.topology().is_auxiliary(*variable);
    const NDArray& array =
        variables_.emplace_back(is_auxiliary ? binding_.auxiliary[state++] : binding_.arguments[argument]);
    require(!array.is_none(), is_auxiliary ? "auxiliary state " : "argument ", variable->name,
            " has no array");
    types_.type(*variable) = {array.shape(), array.dtype()};
    storages.push_back(array.storage());
    requests_.push_back(GradRequest::null);
    if (is_auxiliary) continue;
    const NDArray& gradient = binding_.gradients[argument];
    if (gradient.is_none()) binding_.requests[argument] = GradRequest::null;
    requests_.back() = binding_.requests[argument++];
    if (requests_.back() == GradRequest::null) continue;
    require(gradient.shape() == array.shape() && gradient.dtype() == array.dtype(), "the gradient of ",
            variable->name, " is ", gradient.type(), ", but the argument is ", array.type());
    gradients_.push_back(gradient);
    gradient.variable()->set_holds_results(requests_.back() == GradRequest::write);
  }
  types_.complete();
  if (std::ranges::any_of(variables_, &NDArray::is_sparse) ||
      std::ranges::any_of(gradients_, &NDArray::is_sparse))
    can_be_compiled_ = false;
  const std::vector<StorageType> results = infer_storage(symbol_, types_, storages, false).outputs;
  for (const Entry& output : symbol_.outputs) {
    const TensorType type = with_storage(types_.type(output), results[outputs_.size()]);
    outputs_.push_back(zeros(type.is_known() ? type : TensorType{{0}, DType::float32}, context_));
    outputs_.back().variable()->set_holds_results(true);
  }
  // Compiling now reports errors at the bind.
  if (can_be_compiled_) program(likely_variant());
}

// The output of another executor changes its shape if that depends on the data.
void Executor::check_bound_types() const {
  auto gradient = gradients_.begin();
  for (size_t index = 0; index < variables_.size(); ++index) {
    const Node& variable = *variable_nodes_[index];
    const auto check = [&](const NDArray& array, const char* role) {
      require(array.shape() == types_.type(variable).shape, role, variable.name, " was bound with shape ",
              types_.type(variable).shape, ", but has shape ", array.shape(), " now; bind it again");
    };
    check(variables_[index], "");
    if (requests_[index] != GradRequest::null) check(*gradient++, "the gradient of ");
  }
}

const NDArray& Executor::array_at(size_t index) const {
  return index < variables_.size() ? variables_[index] : outputs_[index - variables_.size()];
}

void Executor::stamp_arrays() {
  stamps_.clear();
  for (size_t index = 0; !gradients_.empty() && index < variables_.size() + outputs_.size(); ++index)
    stamps_.emplace_back(array_at(index), true);
}

void Executor::check_unchanged(FunctionRef<bool(size_t)> is_needed) const {
  for (size_t index = 0; index < stamps_.size(); ++index) {
    if (!is_needed(index) || stamps_[index].matches(array_at(index))) continue;
    fail("backward needs the old value of ",
         index < variables_.size() ? variable_nodes_[index]->name
                                   : symbol_.outputs[index - variables_.size()].name(),
         ", which was overwritten after the forward pass; run forward again, or backward before the write");
  }
}

Executor::Variant Executor::likely_variant() const { return {!gradients_.empty(), false, steps_per_task()}; }

CompileOptions Executor::options_for(Variant variant) const {
  return {variant.is_training, requests_, variant.is_monitored ? monitored_entries() : std::vector<Entry>(),
          variant.steps_per_task};
}

const std::shared_ptr<const Program>& Executor::program(Variant variant) {
  std::shared_ptr<const Program>& compiled = programs_[variant];
  if (!compiled) compiled = compile(symbol_, types_, options_for(variant));
  return compiled;
}

// Only one arena is kept, since only the last forward pass can have a backward pass.
Instance& Executor::instance_for(Variant variant) {
  const std::shared_ptr<const Program>& wanted = program(variant);
  if (!instance_ || &instance_->program() != wanted.get()) instance_.emplace(wanted, context_);
  if (!spare_arena_.is_none()) instance_->offer_arena(std::exchange(spare_arena_, {}));
  has_lost_pass_ = false;
  return *instance_;
}

void Executor::take_scratch_from(Executor& other) {
  if (&other == this || !other.instance_ || other.has_lost_pass_) return;
  NDArray arena = other.instance_->release_arena();
  other.has_lost_pass_ = true;
  if (can_be_compiled_) spare_arena_ = std::move(arena);
}

void Executor::repeat_lost_pass() {
  const Graph& graph = instance_->program().graph;
  for (const Step& step : graph.steps) {
    require(!step.op->traits().is_random && !step.op->mutates_any(graph.is_training),
            "backward needs a new forward pass: the memory of the last has been reused, and ", step.place,
            " cannot be repeated");
  }
  check_unchanged([&](size_t index) { return index < variables_.size(); });
  instance_->forward();
  stamp_arrays();
  has_lost_pass_ = false;
}

std::vector<NDArray> Executor::run_compiled(Variant variant) {
  Instance& instance = instance_for(variant);
  std::vector<NDArray> results = outputs_;
  if (variant.is_monitored) {
    for (const Entry& entry : monitored_entries()) results.emplace_back(types_.type(entry), context_);
  }
  instance.attach(variables_, results);
  instance.forward();
  return results;
}

std::vector<NDArray> Executor::interpret(Variant variant) {
  const CompileOptions options = options_for(variant);
  const auto has_fixed_shape = [&](size_t output) { return types_.type(symbol_.outputs[output]).is_known(); };
  Arrays results(outputs_.size() + options.extra_outputs.size());
  for (size_t output = 0; output < outputs_.size(); ++output) {
    if (has_fixed_shape(output)) results[output] = outputs_[output];
  }
  interpretation_.reset();
  const LastingStates::Scope states(&operator_states_);
  try {
    interpretation_ = std::make_shared<Interpretation>(symbol_, types_, options, variables_, results);
  } catch (const Error&) {
    engine::Access stale;
    for (const NDArray& output : outputs_) stale.writes.push_back(output.as_written());
    engine::mark_failed(std::current_exception(), stale);
    throw;
  }
  for (size_t output = 0; output < outputs_.size(); ++output) {
    if (!has_fixed_shape(output)) outputs_[output].become(results[output]);
  }
  return {results.begin(), results.end()};
}

void Executor::forward(bool is_training) {
  const Variant variant{is_training, static_cast<bool>(monitor_), steps_per_task()};
  check_bound_types();
  const std::vector<NDArray> results = can_be_compiled_ ? run_compiled(variant) : interpret(variant);
  stamp_arrays();
  if (variant.is_monitored) report_to_monitor(std::span(results).subspan(outputs_.size()));
}

size_t Executor::forward_step(size_t step) {
  if (!can_be_compiled_) {
    if (step == 0) forward(false);
    return 0;
  }
  check_bound_types();
  Instance& instance = instance_for({false, false, 1});
  const size_t steps = instance.program().forward.size();
  if (step >= steps) return 0;
  instance.attach(variables_, outputs_);
  instance.forward_range(step);
  stamp_arrays();
  return steps - step - 1;
}

// As in MXNet, gradients beyond the last output are not looked at.
std::vector<NDArray> Executor::checked_heads(std::span<const NDArray> given,
                                             FunctionRef<bool(size_t)> is_needed) const {
  std::vector<NDArray> heads(outputs_.size());
  ArraySet written;
  for (size_t index = 0; !given.empty() && index < gradients_.size(); ++index) written.add(gradients_[index]);
  for (size_t index = 0; index < heads.size(); ++index) {
    if (!is_needed(index)) continue;
    const std::string name = symbol_.outputs[index].name();
    require(index < given.size() && !given[index].is_none(), "backward needs a head gradient for ", name,
            ", which is not the output of a loss layer");
    NDArray& head = heads[index] = given[index];
    const TensorType& type = outputs_[index].type();
    require(differ_only_in_unit_axes(head.shape(), type.shape), "the head gradient for ", name, " has shape ",
            head.shape(), ", but the output has shape ", type.shape);
    if (head.dtype() != type.dtype) head = invoke("Cast", {&head, 1}, {{"dtype", type.dtype}});
    if (instance_) head = to_storage(head, StorageType::dense);
    if (head.shape() != type.shape) head = head.reshaped(type.shape);
    // The pass may write a gradient before it has read all of an array that is both.
    if (written.overlaps(head)) head = invoke("_copyto", {&head, 1});
  }
  return heads;
}

void Executor::backward(std::span<const NDArray> head_gradients) {
  if (gradients_.empty()) return;
  check_bound_types();
  if (has_lost_pass_) repeat_lost_pass();
  if (!instance_ && !interpretation_) forward(true);
  if (interpretation_) {
    const Interpretation::Needs needs = interpretation_->needs_of_backward();
    check_unchanged([&](size_t index) { return needs.arrays.overlaps(array_at(index)); });
    const auto is_needed = [&](size_t output) { return needs.head_gradients[output]; };
    return interpretation_->backward(checked_heads(head_gradients, is_needed), gradients_);
  }
  const Program& compiled = instance_->program();
  check_unchanged([&](size_t index) {
    return index < variables_.size() ? compiled.is_read_by_backward[index]
                                     : compiled.backward_reads_output(index - variables_.size());
  });
  const auto is_needed = [&](size_t output) { return compiled.needs_head_gradient(output); };
  instance_->backward(checked_heads(head_gradients, is_needed), gradients_);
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
  const Monitor monitor = monitor_;  // it may replace itself
  const Topology& topology = types_.topology();
  std::vector<NDArray> by_entry(topology.entry_count());
  auto next_variable = variables_.begin();
  auto next_value = values.begin();
  for (const NodeRef& node : topology.nodes()) {
    for (size_t input = 0; monitor_sees_inputs_ && input < node->inputs.size(); ++input) {
      const NDArray& value = by_entry[topology.entry(node->inputs[input])];
      if (node->inputs[input].node->is_variable()) monitor(node->inputs[input].name(), value);
      if (!value.is_none()) monitor(text(node->name, "_", node->op->inputs()[input].name), value);
    }
    for (const Entry& output : outputs_of(node).outputs) {
      const NDArray& value = by_entry[topology.entry(output)] =
          node->is_variable() ? *next_variable++ : *next_value++;
      if (!node->is_variable()) monitor(output.name(), value);
    }
  }
}

std::string Executor::describe() {
  if (!can_be_compiled_)
    return symbol_.describe() + "No plan: the steps depend on the data\nTotal 0 MB allocated\n" +
           "Total 11 TempSpace resource requested\n";  // Module counts lines from the end
  return symbol_.describe() + program(likely_variant())->describe();
}

}  // namespace mx
