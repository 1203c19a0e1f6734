#pragma once

#include "mx/backend/backend.h"
#include "mx/compiler/grad_request.h"
#include "mx/symbol/type_inference.h"

namespace mx {

/// The kind of pass that a caller wants to run.
struct PassOptions {
  bool is_training = false;
  /// One for each variable, in the order of InputKind::all; empty for no gradients.
  std::vector<GradRequest> requests;
  /// The most steps in one engine task; 0 for no limit.
  size_t steps_per_task = 0;
  /// Whether a backward pass may have gradients for only some of the heads. It then also leaves out the
  /// gradients that nothing flows into, which would otherwise be zeros.
  bool allows_absent_heads = false;

  bool has_gradients() const;
  bool is_inference() const { return !is_training && !has_gradients(); }
};

struct CompileOptions : PassOptions {
  const Backend& backend;
  /// For each variable. Inference does the work that depends on weights alone only when they change.
  const std::vector<bool>& is_weight;
};

/// Work that depends on weights alone, such as packing one.
struct Constant {
  Graph graph{false};
  std::vector<int> variables;  ///< The numbers of its inputs.
  std::string signature;       ///< Equal for graphs that compute the same.
};

/// Which heads each part of a backward pass draws on. The sources are the heads, then one that is always
/// present, as for a loss layer, and then joins of earlier ones. A join is present if any of its parts is.
struct GradientSources {
  std::vector<std::vector<int>> joins;
  std::vector<int> of_gradient;  ///< Empty if the graph does not keep track.

  /// Appends the other sources to what is known of the heads.
  void add_joins(std::vector<uint8_t>& is_present) const;
  /// For each head, whether it may go into one of the gradients that are wanted.
  std::vector<bool> heads_behind(const std::vector<bool>& is_wanted, size_t head_count) const;
};

/// A symbol of kernels alone, after all passes that depend on its structure.
///
/// The graph's inputs are the variables, then either the constants' results, or the head gradients and the
/// arrays that gradients are added to, and last, with `sources`, which of those are present. Its outputs are
/// the forward results, then the gradients.
struct CompiledGraph {
  Graph graph{false};
  std::vector<std::shared_ptr<const Constant>> constants;
  size_t variable_count = 0;
  size_t forward_output_count = 0;
  std::vector<size_t> differentiated;  ///< For each gradient that is computed, its variable,
  std::vector<GradRequest> requests;   ///< and what to do with it.
  GradientSources sources;
  bool has_loss_head = false;
};

/// `types` must be complete. For the variables in `may_resize`, which is empty unless the pass is for
/// inference, they are only examples.
CompiledGraph compile(const TypeInference& types, const CompileOptions& options,
                      const std::vector<bool>& may_resize);

/// The bound for PassOptions: this thread's bulk size. If that is 0, the settings bound a training graph.
size_t steps_per_task();
/// Returns the old size. Zero is no bound.
int set_bulk_size(int steps);

}  // namespace mx
