#pragma once

#include <optional>
#include <span>
#include <vector>

#include "mx/common/tensor.h"
#include "mx/graph/attributes.h"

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
  DType dtype() const;
  int rank() const { return example_shape().rank(); }
  /// Always fully known. An expansion that asks this of a resizable value is made anew for each shape.
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }

  /// Its value, if it is one float or integer that is the same for all sizes of the graph's inputs.
  std::optional<double> known_number() const;

  /// Whether its sizes follow from inputs that the graph may be given in other sizes.
  bool is_resizable() const;
  /// The shape, for a choice that the inference of the chosen step checks again.
  const Shape& example_shape() const;

 private:
  Graph* graph_ = nullptr;
  ValueId id_ = -1;
};

using Values = std::vector<Value>;

/// The types that inference has promised for the results of an expansion. Reading one counts as Value::type.
class ResultTypes {
 public:
  ResultTypes(Graph& graph, Types types) : graph_(graph), types_(types) {}

  const TensorType& operator[](size_t output) const;
  size_t size() const { return types_.size(); }

 private:
  Graph& graph_;
  Types types_;
};

/// What an expansion gets: one use of an operator, to be written in terms of others.
struct Call {
  Graph& graph;
  const Attributes& attributes;
  Values in;
  ResultTypes out_types;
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
