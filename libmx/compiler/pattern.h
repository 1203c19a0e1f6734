#pragma once

#include "mx/graph/graph.h"

namespace mx {

/// What the two expressions of a rule get.
struct Match {
  /// In a pattern, a scalar attribute that may have any value. The replacement gets that value as `number`.
  static constexpr double any_number = 0x1p-100;

  Value x;
  std::array<Value, 2> vectors;  ///< Each has an element for each entry of the last axis of `x`.
  double number = any_number;
};

/// Finds an expression of a floating-point value, and puts another in its place.
///
/// A match may swap the operands of a commutative operator, use any form of one (`elemwise_mul` for
/// `broadcast_mul`), spell attributes in any way, and round them to its dtype. Axes count from the back.
/// Nothing outside it may read its inner values.
class Rule {
 public:
  using Expression = Value (*)(const Match& m);

  Rule(Expression pattern, Expression replacement);

  friend void apply_rules(Graph& graph, std::span<const Rule> rules);

 private:
  Graph pattern_{false};
  Expression replacement_;
};

void apply_rules(Graph& graph, std::span<const Rule> rules);

}  // namespace mx
