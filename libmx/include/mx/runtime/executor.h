#pragma once

#include <functional>

#include "mx/ndarray/array_operator.h"
#include "mx/ndarray/stamp.h"
#include "mx/runtime/instance.h"

namespace mx {

class Interpretation;

/// The arrays that an executor works on, in the order of the symbol's lists.
struct Binding {
  std::vector<NDArray> arguments;
  std::vector<NDArray> gradients;  ///< None where there is no gradient.
  std::vector<GradRequest> requests;
  std::vector<NDArray> auxiliary;
};

/// A symbol bound to arrays.
class Executor {
 public:
  using Monitor = std::function<void(const std::string& name, const NDArray& value)>;

  Executor(const Symbol& symbol, Context context, Binding binding);

  const Symbol& symbol() const { return symbol_; }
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

  /// `monitor` sees each operator's outputs after every forward pass, and with `sees_inputs`, its
  /// inputs and the variables too. Nothing is fused while it is set.
  void set_monitor(Monitor monitor, bool sees_inputs);

  /// The symbol, the plan and its memory.
  std::string describe();

 private:
  struct Variant {
    bool is_training;
    bool is_monitored;
    size_t steps_per_task;

    friend auto operator<=>(const Variant&, const Variant&) = default;
  };

  void check_bound_types() const;
  /// Counts through `variables_`, and on through `outputs_`.
  const NDArray& array_at(size_t index) const;
  void stamp_arrays();
  void check_unchanged(FunctionRef<bool(size_t)> is_needed) const;
  std::vector<NDArray> checked_heads(std::span<const NDArray> given,
                                     FunctionRef<bool(size_t)> is_needed) const;
  CompileOptions options_for(Variant variant) const;
  Variant likely_variant() const;
  const std::shared_ptr<const Program>& program(Variant variant);
  std::vector<NDArray> interpret(Variant variant);
  std::vector<NDArray> run_compiled(Variant variant);
  Instance& instance_for(Variant variant);
  void repeat_lost_pass();
  std::vector<Entry> monitored_entries() const;
  void report_to_monitor(std::span<const NDArray> values) const;

  Symbol symbol_;
  Context context_;
  Binding binding_;
  TypeInference types_;
  std::vector<NDArray> variables_;  // arguments and auxiliary states, interleaved
  std::vector<NodeRef> variable_nodes_;
  std::vector<GradRequest> requests_;  // for each of `variables_`
  std::vector<NDArray> gradients_;     // those that are computed
  std::vector<NDArray> outputs_;
  std::map<Variant, std::shared_ptr<const Program>> programs_;
  bool can_be_compiled_;
  LastingStates operator_states_;
  // The last forward pass: one of these two.
  std::optional<Instance> instance_;
  std::shared_ptr<Interpretation> interpretation_;
  std::vector<Stamp> stamps_;  // as that pass left each `array_at`
  bool has_lost_pass_ = false;
  NDArray spare_arena_;
  Monitor monitor_;
  bool monitor_sees_inputs_ = false;
};

}  // namespace mx
