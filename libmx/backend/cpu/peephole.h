#pragma once

#include "mx/graph/rewrite.h"
#include "mx/operator/quantized.h"

namespace mx {

inline bool has_one_element(const Value& value) { return value.example_shape().elements() == 1; }

/// Whether `factor` has one value for each row along the last axis of `full`.
inline bool is_per_row(const Value& factor, const Value& full) {
  return full.rank() > 0 && factor.example_shape() == full.example_shape().with(full.rank() - 1, 1);
}

/// A rewrite that copies each step, and may then replace it by looking at how its new operands were made.
/// What nothing reads in the end is dropped.
class Peephole {
 public:
  struct Maker {
    OperatorRef op;  ///< Null for an input of the graph.
    Values operands;
    std::string place;

    bool is(std::string_view name) const { return op && op->name() == name; }
    /// Whether it is a view or a transpose.
    bool only_moves() const {
      return operands.size() == 1 && (op->traits().is_view || op->permutation(operands[0].rank()));
    }
  };

  explicit Peephole(const Graph& source) : rewrite_(source) {}

  /// `replacement(step, operands)` gives the first output, or nothing.
  Graph run(FunctionRef<Value(const Step&, const Values&)> replacement);

  Maker maker(const Value& value);
  /// What views and transposes have made `value` from.
  Value origin(Value value);
  /// Whether two codings of one element are sure to be equal.
  bool are_same(const Coding& a, const Coding& b);

 private:
  Rewrite rewrite_;
  std::vector<int> step_making_;
  size_t known_steps_ = 0;
};

}  // namespace mx
