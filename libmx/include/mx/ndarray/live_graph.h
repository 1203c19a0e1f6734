#pragma once

#include "mx/ndarray/invoke.h"

namespace mx {

/// A Graph whose inputs are arrays, so that it can run while it is being built. That is how an
/// expansion reads values: loops and branches leave behind just the steps that they took.
class LiveGraph {
 public:
  /// `runner` must outlive the graph.
  LiveGraph(bool is_training, KernelRunner runner);
  explicit LiveGraph(bool is_training);
  LiveGraph(const LiveGraph&) = delete;
  LiveGraph& operator=(const LiveGraph&) = delete;

  Graph& graph() { return graph_; }
  /// By ValueId; none for values that are not there.
  std::span<const NDArray> arrays() const { return arrays_; }
  Value add(const NDArray& array);

  /// Keeps the graph's finished values too, which gradients need.
  void keep_finished_values() { keeps_finished_values_ = true; }
  /// Runs the steps that have not run yet, and keeps their results.
  void run_all();
  /// Runs those of them that `results` need, freeing temporaries, and forgets them all.
  /// `outputs` is as for a KernelRunner.
  void compute(const Values& results, Arrays& outputs);

 private:
  std::vector<double> read(ValueId id);

  Graph graph_;
  KernelRunner runner_;
  std::vector<NDArray> arrays_;
  size_t steps_run_ = 0;
  bool keeps_finished_values_ = false;
  Context context_;
};

}  // namespace mx
