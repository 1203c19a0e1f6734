#pragma once

#include "mx/compiler/program.h"

/// \file
/// The passes of `compile`, in the order in which it runs them.

namespace mx {

/// Convolutions, pooling and normalisation work channels-last, between two transposes. This keeps
/// feature maps that way from one to the next. It runs before differentiation, so the backward pass
/// follows suit without rules of its own.
Graph choose_layouts(const Graph& graph);

/// Zeros in the place of a head's gradient do not stay zeros: they become NaN where the derivative is
/// infinite. So wherever gradients from different heads meet, this puts steps that drop those of absent
/// heads.
void gate_absent_heads(Program& program);

/// Makes steps that repeat an earlier one use its results.
void merge_duplicate_steps(Graph& graph);

/// Merges scales, residual sums and activations into the convolutions, products and normalisations before
/// them. It runs before differentiation for fused steps that have a gradient, and after it for the others.
Graph fuse_epilogues(const Graph& graph, FusionMode mode);

/// Makes convolutions write their results straight into the concatenation of channels that they are part of.
Graph join_in_place(const Graph& graph);

/// Makes the backward pass repeat cheap steps whose inputs it keeps anyway, instead of keeping their results
/// too.
void repeat_cheap_steps(Graph& graph);

/// Moves the steps that depend on parameters alone out of the graph. Their results become new inputs.
std::vector<Program::Constant> fold_constants(Graph& graph, const std::vector<bool>& input_is_parameter);

/// Merges steps that pass large values to each other into one, which works through them in bands that stay in
/// cache.
void form_bands(Graph& graph);

/// Gives each value a place, and removes the steps that are views.
void plan_memory(Program& program, bool reuses_memory);

/// Cuts the steps into engine tasks.
void form_ranges(Program& program, size_t steps_per_task);

/// For each value, whether a step writes to its memory. A step that reads such a value must stay where it is.
std::vector<bool> find_mutated(const Graph& graph);

/// Builds a graph from the steps of another, which may be copied or replaced.
class Rewrite {
 public:
  explicit Rewrite(const Graph& source);

  Graph& graph() { return result_; }
  /// The new value for one of the source; empty until it is defined.
  Value& operator[](ValueId id) { return mapped_[id]; }
  Values operands(const Step& step);
  /// Labels what is appended from now on as coming from `step`.
  void enter(const Step& step);
  void copy(const Step& step);
  Graph finish();

 private:
  const Graph& source_;
  Graph result_;
  Values mapped_;
};

/// "Convolution(kernel=(3, 3), num_filter=8)".
std::string operator_text(const Operator& op);

}  // namespace mx
