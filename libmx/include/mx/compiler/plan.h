#pragma once

#include "mx/compiler/compile.h"

namespace mx {

/// A compiled graph for fixed sizes: a kernel for every step, and a place for every value. Immutable.
/// Arrays from outside sit in numbered slots: first the graph's inputs, then its outputs.
struct Plan : CompiledGraph {
  static constexpr int in_arena = -1;

  struct Place {
    int slot = in_arena;
    size_t offset = 0;  ///< In the arena of the host, or in that of the device.
    bool is_on_device = false;
  };

  /// Steps [begin, end), which run as one engine task.
  struct Task {
    size_t begin = 0;
    size_t end = 0;
    std::vector<int> read_slots;
    std::vector<int> written_slots;
    size_t bytes_touched = 0;
    bool is_heavy = false;
    bool is_random = false;
  };

  std::vector<PreparedKernel> kernels;  ///< By step.
  std::vector<Place> places;            ///< By ValueId.
  size_t arena_bytes = 0;
  Device* device = nullptr;
  size_t device_arena_bytes = 0;
  std::vector<Task> forward;
  std::vector<Task> backward;
  std::vector<bool> is_read_by_backward;  ///< By slot.

  const TensorType& output_type(size_t output) const { return graph.types[graph.outputs[output]]; }
  bool needs_head_gradient(size_t output) const {
    return !requests.empty() && is_read_by_backward[variable_count + output];
  }
  bool backward_reads_output(size_t output) const {
    return is_read_by_backward[graph.inputs.size() + output];
  }

  /// The steps and their memory, for people.
  std::string describe() const;
};

/// The plan for `types`, which must be complete. Null if `compiled` does not hold for their sizes: a
/// variable that it cannot resize has changed, or a step was chosen for a kind of size that they lack.
std::shared_ptr<const Plan> specialize(const CompiledGraph& compiled, const TypeInference& types,
                                       const CompileOptions& options);

}  // namespace mx
