#include "mx/runtime/executor.h"

#include "instance.h"
#include "mx/common/error.h"
#include "mx/compiler/storage_types.h"
#include "mx/ndarray/array_set.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"
#include "mx/storage/shared_memory.h"
#include "watcher.h"

namespace mx {
namespace {

void check_count(const Program& program, InputKind kind, const char* what, size_t given) {
  if (program.topology().variables(kind).size() == given) return;
  const std::vector<std::string> names = program.symbol().variable_names(kind);
  fail("the symbol has ", names.size(), " ", what, " (", name_list(names), "), but got ", given);
}

[[noreturn]] void refuse_overwritten(const std::string& name) {
  fail("backward needs the old value of ", name,
       ", which was overwritten after the forward pass; run forward again, or backward before the write");
}

// A node that is in no group follows the first of its inputs that is, or that follows one.
std::vector<Context> output_contexts(const Program& program, const ContextGroups& groups, Context otherwise) {
  std::vector contexts(program.symbol().outputs.size(), otherwise);
  if (groups.empty()) return contexts;
  std::unordered_map<const Node*, std::optional<Context>> placed;
  for (const NodeRef& node : program.topology().nodes()) {
    std::optional<Context> context = context_of_group(*node, groups);
    for (const Entry& input : node->inputs) context = context ? context : placed[input.node.get()];
    placed[node.get()] = context;
  }
  std::ranges::transform(program.symbol().outputs, contexts.begin(),
                         [&](const Entry& output) { return placed[output.node.get()].value_or(otherwise); });
  return contexts;
}

}  // namespace

std::optional<Context> context_of_group(const Node& node, const ContextGroups& groups) {
  const auto tag = node.attributes.find("__ctx_group__");
  const auto group = tag == node.attributes.end() ? groups.end() : groups.find(tag->second);
  return group == groups.end() ? std::nullopt : std::optional(group->second);
}

Executor::Executor(const Symbol& symbol, Context context, Binding binding)
    : Executor(std::make_shared<Program>(symbol.deep_copy()), context, std::move(binding)) {}

Executor::Executor(std::shared_ptr<const Program> program, Context context, Binding binding)
    : program_(std::move(program)), context_(context), binding_(std::move(binding)) {
  take_variables();
  if (std::ranges::none_of(gradients_, &NDArray::is_sparse))
    sole_segment_ = program_->sole_segment(types_, !gradients_.empty());
  const std::vector<Context> contexts = output_contexts(*program_, binding_.groups, context_);
  binding_.output_storage.resize(contexts.size());
  if (sole_segment_) {
    const Plan& plan = *plan_for(likely_variant());
    for (size_t index = 0; index < plan.forward_output_count; ++index)
      add_output(plan.output_type(index), contexts[index]);
    return;
  }
  const TypeInference types = program_->infer(types_);
  std::vector<StorageType> storages;
  for (const TensorType& type : types_) storages.push_back(type.storage);
  for (const StorageType storage : infer_storage(types, storages, false).outputs)
    add_output(with_storage(types.type(symbol().outputs[outputs_.size()]), storage),
               contexts[outputs_.size()]);
}

void Executor::add_output(const TensorType& type, Context context) {
  NDArray& storage = binding_.output_storage[outputs_.size()];
  const bool can_share = type.is_known() && type.storage == StorageType::dense;
  const bool fits = can_share && !storage.is_none() && storage.dtype() == type.dtype &&
                    storage.context() == context && storage.type().bytes() >= type.bytes();
  outputs_.push_back(fits ? storage.reshaped(type.shape)
                          : zeros(type.is_known() ? type : TensorType{{0}, DType::float32}, context));
  if (!fits) storage = can_share ? outputs_.back() : NDArray();
  outputs_.back().variable()->set_holds_results(true);
  has_fixed_shape_.push_back(type.is_known());
}

// The failure of a larger executor would otherwise last in the bytes beyond these outputs, and so in them.
void Executor::claim_output_storage() const {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const NDArray& storage = binding_.output_storage[index];
    if (!storage.is_none() && !outputs_[index].is_whole_storage())
      submit([storage] {}, {{}, {storage.as_written()}}, {});
  }
}

void Executor::take_variables() {
  check_count(*program_, InputKind::arguments, "arguments", binding_.arguments.size());
  check_count(*program_, InputKind::auxiliary, "auxiliary states", binding_.auxiliary.size());
  size_t argument = 0;
  size_t state = 0;
  for (const NodeRef& variable : program_->topology().variables(InputKind::all)) {
    const bool is_auxiliary = program_->topology().is_auxiliary(*variable);
    const NDArray& array =
        variables_.emplace_back(is_auxiliary ? binding_.auxiliary[state++] : binding_.arguments[argument]);
    require(!array.is_none(), is_auxiliary ? "auxiliary state " : "argument ", variable->name,
            " has no array");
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
  types_ = types_of(variables_);
  if (gradients_.empty()) return;
  ArraySet read;
  for (const NDArray& array : variables_) read.add(array);
  for (size_t index = 0; index < gradients_.size(); ++index) {
    if (read.overlaps(gradients_[index])) aliased_gradients_.push_back(index);
  }
}

// The output of another executor changes its shape if that depends on the data.
void Executor::check_bound_types() const {
  auto gradient = gradients_.begin();
  for (size_t index = 0; index < variables_.size(); ++index) {
    const auto check = [&](const NDArray& array, const char* role) {
      if (array.shape() == types_[index].shape) return;
      fail(role, name_at(index), " was bound with shape ", types_[index].shape, ", but has shape ",
           array.shape(), " now; bind it again");
    };
    check(variables_[index], "");
    if (requests_[index] != GradRequest::null) check(*gradient++, "the gradient of ");
  }
}

const NDArray& Executor::array_at(size_t index) const {
  return index < variables_.size() ? variables_[index] : outputs_[index - variables_.size()];
}

std::string Executor::name_at(size_t index) const {
  return index < variables_.size() ? program_->topology().variables(InputKind::all)[index]->name
                                   : symbol().outputs[index - variables_.size()].name();
}

void Executor::stamp_arrays() {
  stamps_.clear();
  for (size_t index = 0; !gradients_.empty() && index < variables_.size() + outputs_.size(); ++index)
    stamps_.emplace_back(array_at(index), true);
}

void Executor::check_unchanged(FunctionRef<bool(size_t)> is_needed) const {
  for (size_t index = 0; index < stamps_.size(); ++index) {
    if (is_needed(index) && !stamps_[index].matches(array_at(index))) refuse_overwritten(name_at(index));
  }
}

void Executor::check_saved(const NDArray& saved) const {
  for (const size_t index : changed_) {
    if (saved.overlaps(array_at(index))) refuse_overwritten(name_at(index));
  }
}

Executor::Variant Executor::likely_variant() const { return {!gradients_.empty(), steps_per_task()}; }

const std::shared_ptr<const Plan>& Executor::plan_for(Variant variant) {
  std::shared_ptr<const Plan>& plan = plans_[variant];
  if (!plan)
    plan = sole_segment_->plan_for(types_, {}, {variant.is_training, requests_, variant.steps_per_task});
  return plan;
}

void Executor::start_instance(Variant variant) {
  const std::shared_ptr<const Plan>& plan = plan_for(variant);
  recorded_.clear();
  if (!instance_ || &instance_->plan() != plan.get())
    instance_ = std::make_shared<Instance>(sole_segment_, plan);
  instance_->attach(variables_, outputs_);
}

void Executor::take_scratch_from(Executor& other) {
  if (&other == this) return;
  if (other.instance_) other.instance_->give_up_arena();
  program_->idle_arenas().take_all_from(other.program_->idle_arenas());
}

void Executor::repeat_lost_pass() {
  const Graph& graph = instance_->plan().graph;
  for (const Step& step : graph.steps) {
    require(!step.op->traits().is_random && !step.op->mutates_any(graph.is_training),
            "backward needs a new forward pass: the memory of the last has been reused, and ", step.place,
            " cannot be repeated");
  }
  check_unchanged([&](size_t index) { return index < variables_.size(); });
  instance_->forward();
  stamp_arrays();
}

void Executor::run_segments(bool is_training) {
  instance_.reset();
  recorded_.clear();
  Arrays inputs;
  auto gradient = gradients_.begin();
  for (size_t index = 0; index < variables_.size(); ++index) {
    inputs.push_back(variables_[index].alias());
    if (requests_[index] != GradRequest::null)
      autograd::mark_variable(inputs.back(), requests_[index], *gradient++);
  }
  Arrays results;
  try {
    const LastingStates::Scope states(&operator_states_);
    const autograd::ModeScope mode(!gradients_.empty(), is_training, &saved_check_);
    const Context context = context_for_results(context_);
    results =
        is_monitored() ? program_->call_watched(inputs, context, *watcher_) : program_->call(inputs, context);
  } catch (const Error&) {
    engine::Access stale;
    for (const NDArray& output : outputs_) stale.writes.push_back(output.as_written());
    engine::mark_failed(std::current_exception(), stale);
    throw;
  }
  if (!gradients_.empty()) recorded_ = results;
  // All that leaves the executor is off its tape.
  for (NDArray& result : results) result = result.alias();
  for (size_t index = 0; index < outputs_.size(); ++index) {
    has_fixed_shape_[index] ? (void)invoke("_copyto", {&results[index], 1}, {}, outputs_[index])
                            : outputs_[index].become(results[index]);
  }
}

void Executor::forward(bool is_training) {
  check_bound_types();
  claim_output_storage();
  sole_segment_ && !is_monitored() ? start_instance({is_training, steps_per_task()})
                                   : run_segments(is_training);
  if (instance_) instance_->forward();
  // The executors of other shapes may use it.
  if (instance_ && gradients_.empty() && instance_->plan().arena_bytes >= IdleArenas::least_bytes)
    instance_->give_up_arena();
  stamp_arrays();
}

size_t Executor::forward_step(size_t step) {
  if (!sole_segment_) {
    if (step == 0) forward(false);
    return 0;
  }
  check_bound_types();
  start_instance({false, 1});
  const size_t steps = instance_->plan().forward.size();
  if (step >= steps) return 0;
  instance_->forward_task(step);
  stamp_arrays();
  return steps - step - 1;
}

// As in MXNet, gradients beyond the last output are not looked at.
std::vector<NDArray> Executor::checked_heads(std::span<const NDArray> given,
                                             FunctionRef<bool(size_t)> is_needed) const {
  std::vector<NDArray> heads(outputs_.size());
  ArraySet written;
  for (size_t index = 0; !given.empty() && index < gradients_.size(); ++index) written.add(gradients_[index]);
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (!is_needed(index)) continue;
    const std::string name = symbol().outputs[index].name();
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
  if (instance_ && !instance_->has_arena()) repeat_lost_pass();
  if (!instance_ && recorded_.empty()) forward(true);
  if (!recorded_.empty()) {
    changed_.clear();
    for (size_t index = 0; index < stamps_.size(); ++index) {
      if (!stamps_[index].matches(array_at(index))) changed_.push_back(index);
    }
    const std::vector<bool> is_needed = autograd::needs_head_gradients(recorded_);
    const std::vector<NDArray> heads =
        checked_heads(head_gradients, [&](size_t output) { return is_needed[output]; });
    // A copy, since a host call may run this executor again.
    autograd::backward(Arrays(recorded_), heads, {}, {.retains_graph = true});
    return;
  }
  const Plan& plan = instance_->plan();
  check_unchanged([&](size_t index) {
    return index < variables_.size() ? plan.is_read_by_backward[index]
                                     : plan.backward_reads_output(index - variables_.size());
  });
  const auto is_needed = [&](size_t output) { return plan.needs_head_gradient(output); };
  const std::vector<NDArray> heads = checked_heads(head_gradients, is_needed);
  // The pass may write a gradient before it has read an argument in the same memory.
  std::vector<NDArray> targets = gradients_;
  for (const size_t index : aliased_gradients_) targets[index] = invoke("_copyto", {&gradients_[index], 1});
  instance_->backward(heads, targets);
  for (const size_t index : aliased_gradients_)
    invoke("_copyto", {&targets[index], 1}, {}, gradients_[index]);
}

void Executor::set_monitor(Monitor monitor, bool sees_inputs) {
  if (!watcher_) watcher_ = std::make_shared<Watcher>(Watcher::Owner::executor);
  if (!monitor) return watcher_->set(nullptr, false);
  watcher_->set([monitor = std::move(monitor)](const std::string& name, const std::string& /*op*/,
                                               const NDArray& value) { monitor(name, value); },
                sees_inputs);
}

bool Executor::is_monitored() const { return watcher_ && watcher_->is_set(); }

std::string Executor::describe() {
  const Variant variant = likely_variant();
  return symbol().describe() +
         program_->describe(types_, {variant.is_training, requests_, variant.steps_per_task});
}

}  // namespace mx
