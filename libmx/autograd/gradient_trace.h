#pragma once

#include "mx/graph/graph.h"

namespace mx::autograd {

/// One use of a kernel, as far as its gradient depends on it.
struct GradientKey {
  OperatorRef op;
  std::vector<TensorType> in_types;
  std::vector<TensorType> out_types;  ///< What the caller knows; inference finds the rest.
  std::vector<bool> is_wanted;        ///< For each input.
  std::vector<bool> has_out_grad;     ///< For each output.
  bool is_training = false;
};

/// The steps that a gradient rule comes to.
struct GradientTrace {
  /// Its inputs are the kernel's inputs, its outputs, and a gradient for each output.
  Graph graph{false};
  std::vector<bool> reads;     ///< For each input of `graph`.
  std::vector<size_t> inputs;  ///< For each output of `graph`, the kernel's input that it is the gradient of.
  std::string error;           ///< If the rule failed. That matters only once the gradient is asked for.
};

/// Traces are kept in a bounded cache. Fails if the kernel's own inputs are wrong.
std::shared_ptr<const GradientTrace> trace_gradient(const GradientKey& key);

}  // namespace mx::autograd
