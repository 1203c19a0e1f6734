#pragma once

#include "mx/compiler/plan.h"
#include "mx/graph/rewrite.h"

/// \file
/// The passes that serve every back end, in the order in which they run.

namespace mx {

/// All that `compile` does after lowering.
void optimize(CompiledGraph& compiled, const CompileOptions& options);

/// Gives a copy to each step that only reads what another one writes to. Its gradient, or the readers of a
/// view, would otherwise see a later update.
void copy_states(Graph& graph);

/// Zeros in the place of a head's gradient do not stay zeros: they become NaN where the derivative is
/// infinite. So wherever gradients from different heads meet, this puts steps that drop those of absent
/// heads.
void gate_absent_heads(CompiledGraph& compiled);

/// Makes steps that repeat an earlier one use its results.
void merge_duplicate_steps(Graph& graph);

/// Keeps the values between ONNX's operators in float32, where a model has 16-bit floats.
void skip_roundings(Graph& graph);

/// Does the arithmetic on single float32 literals, so that equal results, such as scales, can be merged.
void evaluate_literals(Graph& graph);

/// Replaces what the rules in rewrite_rules.cc find.
void apply_early_rules(Graph& graph);
void apply_late_rules(Graph& graph);

/// Makes the backward pass repeat cheap steps whose inputs it keeps anyway, instead of keeping their results
/// too.
void repeat_cheap_steps(Graph& graph);

/// Moves the steps that depend on weights alone out of the graph. Their results become new inputs.
void fold_constants(CompiledGraph& compiled);

// The rest are part of `specialize`.

/// Gives `backend` the steps that it supports, and adds copies wherever a value changes sides. Inputs and
/// outputs stay on the host.
void assign_devices(Plan& plan, const Backend& backend);
/// Whether a step is such a copy.
bool is_transfer(const Step& step);

/// Gives each value a place, and removes the steps that are views.
void plan_memory(Plan& plan, bool reuses_memory);

/// Cuts the steps into engine tasks.
void form_tasks(Plan& plan, size_t steps_per_task);

}  // namespace mx
