#pragma once

#include "mx/operator/graph.h"
#include "mx/symbol/type_inference.h"

namespace mx {

/// What to do with the gradient of an input, numbered as in the C ABI.
enum class GradRequest : uint8_t { null = 0, write = 1, add = 3 };

/// Whether a head gradient of one shape can stand for one of the other, as (4,) for (4, 1).
bool differ_only_in_unit_axes(const Shape& a, const Shape& b);

struct CompileOptions {
  bool is_training = false;
  /// One for each variable, in the order of InputKind::all; empty for no gradients.
  std::vector<GradRequest> requests;
  /// Values to compute beside the symbol's outputs. No gradient flows into them.
  std::vector<Entry> extra_outputs;
  /// The most steps in one engine task; 0 for no limit.
  size_t steps_per_task = 0;
  /// Whether a backward pass may have gradients for only some of the heads.
  bool allows_absent_heads = false;
};

/// Which heads each part of a backward pass draws on. A source is a head, or a join of earlier sources; it is
/// present if any of its heads has a gradient.
struct GradientSources {
  /// For a gradient that needs no head, such as that of a loss layer.
  static constexpr int always = -1;

  std::vector<std::vector<int>> joins;  ///< Numbered on from the heads.
  std::vector<int> of_gradient;         ///< Empty if the program does not keep track.

  /// Appends the joins to what is known of the heads.
  void add_joins(std::vector<uint8_t>& is_present) const;
};

/// A symbol compiled for fixed types: flat steps, and a place for every value. Immutable.
///
/// Arrays from outside sit in numbered slots: first the graph's inputs, then its outputs.
/// Inputs are the variables, then either the constants' results, or the head gradients and the
/// arrays that gradients are added to, and last, with `sources`, which of those are present. Outputs are the
/// forward results, then the gradients.
struct Program {
  static constexpr int in_arena = -1;

  struct Place {
    int slot = in_arena;
    size_t offset = 0;  ///< In the arena.
  };

  /// Steps [begin, end), which run as one engine task.
  struct Range {
    size_t begin = 0;
    size_t end = 0;
    std::vector<int> read_slots;
    std::vector<int> written_slots;
    size_t bytes_touched = 0;
    bool is_heavy = false;
    bool is_random = false;
  };

  /// Work that depends on parameters alone, such as packing a weight: redone only when they change.
  struct Constant {
    Graph graph{false};
    std::vector<int> variables;  ///< The slots of its inputs.
    std::string signature;       ///< Equal for graphs that compute the same.
  };

  Graph graph{false};
  std::vector<Place> places;  ///< By ValueId.
  size_t arena_bytes = 0;
  std::vector<Range> forward;
  std::vector<Range> backward;
  std::vector<Constant> constants;

  size_t variable_count = 0;
  size_t forward_output_count = 0;
  std::vector<bool> is_read_by_backward;  ///< By slot.
  std::vector<GradRequest> requests;      ///< For each gradient that is computed.
  GradientSources sources;

  bool needs_head_gradient(size_t output) const {
    return !requests.empty() && is_read_by_backward[variable_count + output];
  }
  bool backward_reads_output(size_t output) const {
    return is_read_by_backward[graph.inputs.size() + output];
  }

  /// The steps and the memory plan, for people.
  std::string describe() const;
};

/// `types` must be complete for `symbol`.
std::shared_ptr<const Program> compile(const Symbol& symbol, const TypeInference& types,
                                       const CompileOptions& options);

/// The bound for CompileOptions: this thread's bulk size. If that is 0, the settings bound a training graph.
size_t steps_per_task();
/// Returns the old size. Zero is no bound.
int set_bulk_size(int steps);

}  // namespace mx
