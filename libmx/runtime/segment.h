#pragma once

#include "mx/runtime/program.h"

namespace mx {

/// Consecutive nodes of a program's symbol. Values go by the numbers of their entries there.
struct Segment {
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> last_reads;  ///< The values that nothing needs afterwards.

  // It is either kernels, or one host call with a program for each of its bodies.
  std::unique_ptr<const Program> kernels;
  NodeRef host_call;
  std::vector<std::unique_ptr<const Program>> bodies;
};

/// Kernels whose sizes depend on values need a new plan for most calls, so they share no segment with others.
enum class NodeKind : uint8_t { kernel, kernel_of_varying_size, host_call };

/// `kinds` has an entry for each node.
std::vector<Segment> split_into_segments(const Program& program, const std::vector<NodeKind>& kinds);

/// For a loop, which variables of a body are the same at every step. Empty for other operators.
std::vector<bool> loop_invariants(const Operator& op, size_t body);

/// Runs a branch or a loop. It follows this thread's autograd flags.
Arrays run_bodies(const Operator& op, std::span<const std::unique_ptr<const Program>> bodies,
                  std::span<const NDArray> inputs, Context context);

}  // namespace mx
