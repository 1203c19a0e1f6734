#pragma once

#include "mx/runtime/program.h"

namespace mx {

/// Consecutive nodes of a program's symbol. Values go by the numbers of their entries there.
struct Segment {
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> last_reads;  ///< The values that nothing needs afterwards.
  /// The positions in `inputs` of auxiliary states that are used again afterwards.
  std::vector<size_t> shared_states;

  // It is either kernels, or one host call with a program for each of its bodies.
  std::unique_ptr<const Program> kernels;
  NodeRef host_call;
  std::vector<std::unique_ptr<const Program>> bodies;
};

/// Kernels whose sizes depend on values need a new plan for most calls, so they share no segment with others.
enum class NodeKind : uint8_t { kernel, kernel_of_varying_size, kernel_of_any_segment, host_call };

/// `kinds` has an entry for each node.
std::vector<Segment> split_into_segments(const Program& program, const std::vector<NodeKind>& kinds);

/// Which variables of a body count as its weights, if these inputs of `op` are. In MXNet's loops, all do that
/// are the same at every step. It is empty where the body is left to judge.
std::vector<bool> weights_of_body(const Operator& op, size_t body, const std::vector<bool>& is_weight);

/// Runs a branch or a loop. It follows this thread's autograd flags.
Arrays run_bodies(const Operator& op, std::span<const std::unique_ptr<const Program>> bodies,
                  std::span<const NDArray> inputs, Context context);

}  // namespace mx
