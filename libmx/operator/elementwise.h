#pragma once

#include "mx/kernels/elementwise.h"
#include "mx/operator/declare.h"

/// \file
/// Elementwise operators as one statement each: a generic lambda for the values and one for the
/// gradient. Without a gradient rule the gradient is zero.

namespace mx {

using ElementwiseGradient = std::function<Values(const Grad&)>;

/// The operator behind `unary`, `binary` and `broadcasting`.
struct Elementwise {
  ElementLoops loops;
  ElementwiseGradient rule;
  bool broadcasts = false;
  Activation fused;

  void infer(Inference& io) const;
  void run(const KernelCall& call) const;
  Values gradient(const Grad& g) const;
  Activation activation() const { return fused; }
};

Declaration declare_elementwise(const char* name, const char* doc, const Elementwise& op);
Declaration declare_unary(const char* name, const char* doc, const ElementLoops& loops,
                          Value (*gradient)(const Grad&), Activation::Kind fused);

/// For structs with settings: runs `loops` on the inputs followed by `scalars`.
void run_elementwise(const ElementLoops& loops, const KernelCall& call,
                     std::initializer_list<double> scalars = {});

template <class Function>
Declaration unary(const char* name, const char* doc, Function function,
                  Value (*gradient)(const Grad&) = nullptr, Activation::Kind fused = Activation::Kind::none) {
  return declare_unary(name, doc, element_loops<1>(function), gradient, fused);
}

/// A `unary` with the alias "_sparse_NAME", by which MXNet offers an operator for sparse arrays too.
template <class Function>
void sparse_unary(const char* name, const char* doc, Function function,
                  Value (*gradient)(const Grad&) = nullptr, Activation::Kind fused = Activation::Kind::none) {
  unary(name, doc, function, gradient, fused).aliases({text("_sparse_", name).c_str()});
}

/// `arity` inputs that broadcast. Gradients have the output's shape and are summed back.
template <size_t arity, class Function>
Declaration broadcasting(const char* name, const char* doc, Function function,
                         const ElementwiseGradient& gradient = {}) {
  return declare_elementwise(name, doc, {element_loops<arity>(function), gradient, true});
}

/// The forms of one function of two arguments. Each is a name and its aliases, or is left out.
struct BinaryForms {
  std::initializer_list<const char*> same_shape;
  std::initializer_list<const char*> broadcast;
  std::initializer_list<const char*> scalar;           ///< function(data, scalar)
  std::initializer_list<const char*> reversed_scalar;  ///< function(scalar, data)
  EpilogueRole epilogue = EpilogueRole::none;
  Yield yields = Yield::anything;
  bool is_commutative = false;
};

void declare_binary(const BinaryForms& forms, const char* doc, const ElementLoops& loops,
                    const ElementwiseGradient& gradient);

/// One rule serves all forms: `g.in[0]` and `g.in[1]` are the two arguments.
template <class Function>
void binary(const BinaryForms& forms, const char* doc, Function function,
            const ElementwiseGradient& gradient = {}) {
  declare_binary(forms, doc, element_loops<2>(function), gradient);
}

}  // namespace mx
