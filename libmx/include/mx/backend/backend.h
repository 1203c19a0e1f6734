#pragma once

#include "mx/graph/graph.h"
#include "mx/storage/device.h"

namespace mx {

/// The kernels and passes of one kind of hardware. Steps that it does not support run on the CPU.
class Backend {
 public:
  /// The moments at which the compiler hands a graph to `optimize`.
  enum class Stage : uint8_t {
    lowered,         ///< Any backward pass is still to come, so new steps need gradients.
    differentiated,  ///< All steps are there. The sizes of resizable values are still examples.
    specialized      ///< All sizes are final.
  };

  virtual ~Backend() = default;

  /// Holds the memory that its kernels read and write.
  virtual Device& device() const = 0;
  virtual bool supports(const Graph& graph, const Step& step) const = 0;
  /// For a step that it supports, with final sizes. The step's operator outlives the kernel.
  virtual PreparedKernel prepare(const Graph& graph, const Step& step) const = 0;
  /// Runs its own passes.
  virtual void optimize(Graph& /*graph*/, Stage /*stage*/, bool /*has_gradients*/) const {}
};

/// Supports every step.
const Backend& cpu_backend();

}  // namespace mx
