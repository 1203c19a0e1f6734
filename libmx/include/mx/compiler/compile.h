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
  /// Whether a backward pass may have gradients for only some of the heads.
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

/// Which heads each part of a backward pass draws on. A source is a head, or a join of earlier sources; it is
/// present if any of its heads has a gradient.
struct GradientSources {
  /// For a gradient that needs no head, such as that of a loss layer.
  static constexpr int always = -1;

  std::vector<std::vector<int>> joins;  ///< Numbered on from the heads.
  std::vector<int> of_gradient;         ///< Empty if the graph does not keep track.

  /// Appends the joins to what is known of the heads.
  void add_joins(std::vector<uint8_t>& is_present) const;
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
  std::vector<GradRequest> requests;  ///< For each gradient that is computed.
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
