#pragma once

#include "mx/operator/graph.h"
#include "mx/symbol/type_inference.h"

namespace mx {

/// What to do with the gradient of an input, numbered as in the C ABI.
enum class GradRequest : uint8_t { null = 0, write = 1, add = 3 };

struct CompileOptions {
  bool is_training = false;
  /// One for each variable, in the order of InputKind::all; empty for no gradients.
  std::vector<GradRequest> requests;
  /// Values to compute beside the symbol's outputs. No gradient flows into them.
  std::vector<Entry> extra_outputs;
  /// The most steps in one engine task; 0 for no limit.
  size_t steps_per_task = 0;
};

/// A symbol compiled for fixed types: flat steps, and a place for every value. Immutable.
///
/// Arrays from outside sit in numbered slots: first the graph's inputs, then its outputs.
/// Inputs are the variables, then either the constants' results, or the head gradients and the
/// arrays that gradients are added to. Outputs are the forward results, then the gradients.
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
  std::vector<bool> needs_head_gradient;  ///< For each of the symbol's outputs.
  std::vector<GradRequest> requests;      ///< For each gradient that is computed.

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
