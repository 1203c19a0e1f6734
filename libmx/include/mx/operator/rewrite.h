#pragma once

#include "mx/operator/graph.h"

namespace mx {

/// For each value, whether a step writes to its memory. A step that reads such a value must stay where it is.
std::vector<bool> find_mutated(const Graph& graph);

enum class Dependence : uint8_t { nothing, weights, data };

/// For each value, what it is computed from.
std::vector<Dependence> find_dependences(const Graph& graph);

/// Builds a graph from the steps of another, which may be copied or replaced.
class Rewrite {
 public:
  explicit Rewrite(const Graph& source);

  Graph& graph() { return result_; }
  /// The new value for one of the source; empty until it is defined.
  Value& operator[](ValueId id) { return mapped_[id]; }
  Values operands(const Step& step);
  /// Labels what is appended from now on as coming from `step`.
  void enter(const Step& step);
  void copy(const Step& step);
  void replace(const Step& step, const Values& results);
  Graph finish();

 private:
  const Graph& source_;
  Graph result_;
  Values mapped_;
};

}  // namespace mx
