#pragma once

#include "mx/runtime/program.h"

namespace mx {

/// Consecutive nodes of a program's symbol. Values go by the numbers of their entries there.
struct Segment {
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> last_reads;  ///< The values that nothing needs afterwards.

  // It is either compiled, or one host call with a program for each of its bodies.
  std::shared_ptr<PlanCache> kernels;
  NodeRef host_call;
  std::vector<std::unique_ptr<const Program>> bodies;
};

/// `is_host` has a flag for each node, and `is_weight` for each variable.
std::vector<Segment> split_into_segments(const TypeInference& symbol, const std::vector<bool>& is_host,
                                         const std::vector<bool>& is_weight, const Backend& backend);

/// Runs a branch or a loop. It follows this thread's autograd flags.
Arrays run_bodies(const Operator& op, std::span<const std::unique_ptr<const Program>> bodies,
                  std::span<const NDArray> inputs);

/// `array`, or if that is sparse, a dense copy that passes gradients back.
NDArray dense(const NDArray& array);

}  // namespace mx
