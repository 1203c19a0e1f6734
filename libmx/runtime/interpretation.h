#pragma once

#include "mx/compiler/program.h"
#include "mx/ndarray/array_set.h"
#include "mx/ndarray/live_graph.h"

namespace mx {

/// One forward pass of a symbol that cannot be compiled, because its steps depend on its data.
class Interpretation {
 public:
  /// Runs the pass into `outputs`, which is as for a KernelRunner. With gradient requests in
  /// `options`, every intermediate value is kept for `backward`.
  Interpretation(const Symbol& symbol, const TypeInference& types, const CompileOptions& options,
                 std::span<const NDArray> variables, Arrays& outputs);

  /// What `backward` reads.
  struct Needs {
    std::vector<bool> head_gradients;  ///< For each of the symbol's outputs.
    ArraySet arrays;                   ///< Of the forward pass.
  };

  Needs needs_of_backward();
  void backward(std::span<const NDArray> head_gradients, std::span<const NDArray> gradients);

 private:
  LiveGraph live_;
  Values heads_;
  Values variables_;  // those with gradients
  std::vector<GradRequest> requests_;
};

}  // namespace mx
