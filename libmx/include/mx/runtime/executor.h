#pragma once

#include <functional>

#include "mx/autograd/autograd.h"
#include "mx/ndarray/array_operator.h"
#include "mx/ndarray/stamp.h"
#include "mx/runtime/program.h"

namespace mx {

class Instance;

/// The context for the nodes of each tag `__ctx_group__`.
using ContextGroups = std::map<std::string, Context>;

/// That of the group of `node`, if it is in one of them.
std::optional<Context> context_of_group(const Node& node, const ContextGroups& groups);

/// The arrays that an executor works on, in the order of the symbol's lists.
struct Binding {
  std::vector<NDArray> arguments;
  std::vector<NDArray> gradients;  ///< None where there is no gradient.
  std::vector<GradRequest> requests;
  std::vector<NDArray> auxiliary;
  /// The storage that each output starts. The executor allocates what is missing or does not fit.
  std::vector<NDArray> output_storage;
  ContextGroups groups;
};

/// A program bound to arrays. It serves one thread at a time.
class Executor {
 public:
  using Monitor = std::function<void(const std::string& name, const NDArray& value)>;

  Executor(const Symbol& symbol, Context context, Binding binding);
  /// Executors of one program share its compiled forms, its packed weights and its idle arenas.
  Executor(std::shared_ptr<const Program> program, Context context, Binding binding);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const std::shared_ptr<const Program>& program() const { return program_; }
  const Symbol& symbol() const { return program_->symbol(); }
  Context context() const { return context_; }
  const Binding& binding() const { return binding_; }
  /// Every forward pass writes to these same arrays. One whose shape depends on the data is empty at first.
  const std::vector<NDArray>& outputs() const { return outputs_; }

  void forward(bool is_training);
  /// Runs step `step` of an inference pass, counting from zero, and returns how many are left.
  size_t forward_step(size_t step);
  /// Follows the mode of the last forward pass, and runs one for training if there was none. Fails if an
  /// array that it needs has changed since. Outputs of loss heads need no head gradient.
  void backward(std::span<const NDArray> head_gradients);

  /// The next forward pass reuses the memory in which `other` keeps its last, which it may have to repeat.
  void take_scratch_from(Executor& other);

  /// `monitor` sees each operator's outputs and the gradients of its inputs, and with `sees_inputs`, its
  /// inputs and the variables too. Operators run one by one while it is set.
  void set_monitor(Monitor monitor, bool sees_inputs);

  /// The symbol, the plan and its memory.
  std::string describe();

 private:
  struct Variant {
    bool is_training;
    size_t steps_per_task;

    friend auto operator<=>(const Variant&, const Variant&) = default;
  };

  void take_variables();
  void add_output(const TensorType& type, Context context);
  void claim_output_storage() const;
  void check_bound_types() const;
  /// Counts through `variables_`, and on through `outputs_`.
  const NDArray& array_at(size_t index) const;
  std::string name_at(size_t index) const;
  void stamp_arrays();
  void check_unchanged(FunctionRef<bool(size_t)> is_needed) const;
  void check_saved(const NDArray& saved) const;
  std::vector<NDArray> checked_heads(std::span<const NDArray> given,
                                     FunctionRef<bool(size_t)> is_needed) const;
  bool is_monitored() const;
  Variant likely_variant() const;
  const std::shared_ptr<const Plan>& plan_for(Variant variant);
  void start_instance(Variant variant);
  void run_segments(bool is_training);
  void repeat_lost_pass();

  std::shared_ptr<const Program> program_;
  Context context_;
  Binding binding_;
  std::vector<NDArray> variables_;     // arguments and auxiliary states, interleaved
  std::vector<TensorType> types_;      // for each of them, as it was bound
  std::vector<GradRequest> requests_;  // likewise
  std::vector<NDArray> gradients_;     // those that are computed
  /// The indices of those that share memory with a variable.
  std::vector<size_t> aliased_gradients_;
  std::vector<NDArray> outputs_;
  std::vector<bool> has_fixed_shape_;  // for each output

  // If the program is one segment, its plans write straight to the outputs and gradients.
  std::shared_ptr<PlanCache> sole_segment_;
  std::map<Variant, std::shared_ptr<const Plan>> plans_;
  LastingStates operator_states_;

  // The last forward pass: an instance, or else results on a private tape.
  std::shared_ptr<Instance> instance_;
  Arrays recorded_;
  autograd::SavedCheck saved_check_ = [this](const NDArray& saved) { check_saved(saved); };
  std::vector<Stamp> stamps_;    // as that pass left each `array_at`
  std::vector<size_t> changed_;  // those of them that differed when the tape's backward pass began

  std::shared_ptr<Watcher> watcher_;  // once there has been a monitor
};

}  // namespace mx
