#pragma once

#include "mx/operator/graph.h"

namespace mx {

/// Finds an expression of one floating-point value, and puts another in its place.
///
/// A match may swap the operands of a commutative operator, use any form of one (`elemwise_mul` for
/// `broadcast_mul`), and spell attributes in any way. Nothing outside it may read its inner values.
class Rule {
 public:
  using Expression = Value (*)(const Value& x);

  Rule(Expression pattern, Expression replacement);

  friend void apply_rules(Graph& graph, std::span<const Rule> rules);

 private:
  Graph pattern_{false};
  Expression replacement_;
};

void apply_rules(Graph& graph, std::span<const Rule> rules);

}  // namespace mx
