#pragma once

#include "mx/graph/graph.h"

namespace mx {

/// For each value, whether a step writes to it or to a view of it.
std::vector<bool> find_written(const Graph& graph);
/// For each value, whether a step writes to its memory. A step that reads such a value must stay where it is.
std::vector<bool> find_mutated(const Graph& graph);

/// Which steps make and read each value. It points into the graph's list of steps.
class Dataflow {
 public:
  explicit Dataflow(const Graph& graph);

  /// Null unless the value is the first output of a step.
  const Step* maker(ValueId id) const { return makers_[id]; }
  /// Being an output of the graph counts as a read.
  int reads(ValueId id) const { return reads_[id]; }
  /// The step that reads the value, if that is its only read; otherwise null.
  const Step* only_reader(ValueId id) const { return reads_[id] == 1 ? last_readers_[id] : nullptr; }

 private:
  std::vector<int> reads_;
  std::vector<const Step*> makers_;
  std::vector<const Step*> last_readers_;
};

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
  Values values(std::span<const ValueId> ids) const;
  /// Labels what is appended from now on as coming from `step`.
  void enter(const Step& step);
  void copy(const Step& step);
  void replace(const Step& step, const Values& results);
  /// Drops the steps that nothing reads.
  Graph finish();
  /// The usual pass: copies each step, lets `improve` replace its results, and finishes.
  Graph copy_all(FunctionRef<void(const Step&)> improve);

 private:
  const Graph& source_;
  Graph result_;
  Values mapped_;
};

}  // namespace mx
