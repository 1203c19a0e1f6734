#pragma once

#include "mx/operator/quantized.h"
#include "mx/operator/rewrite.h"

namespace mx {

/// A rewrite that copies each step, and may then replace it by looking at how its new operands were made.
/// What nothing reads in the end is dropped.
class Peephole {
 public:
  struct Maker {
    OperatorRef op;  ///< Null for an input of the graph.
    Values operands;

    bool is(std::string_view name) const { return op && op->name() == name; }
    /// Whether it is a view or a transpose.
    bool only_moves() const {
      return operands.size() == 1 && (op->traits().is_view || op->permutation(operands[0].rank()));
    }
  };

  explicit Peephole(const Graph& source) : source_(source), rewrite_(source) {}

  /// `replacement(step, operands)` gives the first output, or nothing.
  Graph run(FunctionRef<Value(const Step&, const Values&)> replacement);

  Maker maker(const Value& value);
  /// What views and transposes have made `value` from.
  Value origin(Value value);
  /// Whether two codings of one element are sure to be equal.
  bool are_same(const Coding& a, const Coding& b);

 private:
  const Graph& source_;
  Rewrite rewrite_;
  std::vector<int> step_making_;
  size_t known_steps_ = 0;
};

}  // namespace mx
