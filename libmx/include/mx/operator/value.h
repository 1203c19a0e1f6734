#pragma once

#include <vector>

#include "mx/common/tensor.h"
#include "mx/operator/attributes.h"

namespace mx {

class Graph;

using ValueId = int32_t;

/// A value in a Graph under construction. Gradients and expansions are expressions over these,
/// and so serve compiled programs and eager arrays alike. An empty one is a gradient of zero.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const { return *graph_; }
  ValueId id() const { return id_; }
  /// Always fully known.
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int rank() const { return shape().rank(); }

 private:
  Graph* graph_ = nullptr;
  ValueId id_ = -1;
};

using Values = std::vector<Value>;

/// What an expansion gets: one use of an operator, to be written in terms of others.
struct Call {
  Graph& graph;
  const Attributes& attributes;
  Values in;
  std::vector<TensorType> out_types;
  bool is_training;
};

/// What a gradient rule gets. It returns one gradient for each input; missing ones at the end are
/// zero. Whatever nobody asked for is dropped later, so a rule just states them all.
struct Grad {
  const Attributes& attributes;
  Values in;
  Values out;
  Values out_grad;  ///< Empty where nothing flows back into that output.
  Value x;          ///< `in[0]`
  Value y;          ///< `out[0]`
  Value dy;         ///< `out_grad[0]`, or zeros
  bool is_training;

  /// `out_grad[output]`, or zeros.
  Value out_grad_or_zeros(int output) const;
};

}  // namespace mx
