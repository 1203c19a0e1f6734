#pragma once

#include <deque>

#include "mx/graph/operator.h"

namespace mx {

using ValueIds = SmallVector<ValueId>;

/// One kernel or view applied to values of a Graph.
struct Step {
  OperatorRef op;
  ValueIds inputs;
  ValueIds outputs;
  std::string place;  ///< The user's layer and operator that it comes from, for messages.
  bool is_backward = false;
};

/// A flat, fully typed list of steps: what expansions and gradients build and what passes rewrite.
/// Values point at their graph, so it must stay put while they are in use.
class Graph {
 public:
  explicit Graph(bool training) : is_training(training) {}

  /// The graph may later be given a resizable input in other sizes; `type` is then an example.
  Value add_input(const TensorType& type, bool may_resize = false);
  ValueId add_value(const TensorType& type, bool may_resize = false);

  /// Appends `op`, or the steps that it expands to. `known` is what the caller knows of the outputs.
  /// An expansion that reads the sizes of a resizable value is put off: it stays one step.
  Values apply(const OperatorRef& op, const Values& operands, Types known = {});
  /// Appends `op` as it is, and trusts `out_types`.
  Values append(const OperatorRef& op, const Values& operands, Types out_types);

  /// The elements of a value as numbers. Unless inference has found them, only the graph of an eager call
  /// knows them: it runs its steps so far.
  std::vector<double> read(const Value& value) const;

  Values values(std::span<const ValueId> ids);
  SmallVector<TensorType> types_of(std::span<const ValueId> ids) const;

  /// For each value, how often it is an input of a step or an output of the graph.
  std::vector<int> count_readers() const;

  /// Removes the steps that neither an output nor a mutation depends on.
  void remove_dead_steps();

  bool is_training;
  std::deque<TensorType> types;  ///< By ValueId.
  std::vector<Step> steps;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  /// For the leading inputs. It is empty unless what depends on weights alone is to be folded.
  std::vector<bool> is_weight;
  std::vector<bool> is_resizable;  ///< By ValueId.
  /// Whether steps were chosen by the sizes of resizable values, and so hold for those sizes alone.
  bool depends_on_sizes = false;
  std::function<std::vector<double>(ValueId)> reader;

  /// Given to the steps that are appended from now on.
  std::string current_place;
  bool is_in_backward = false;
};

/// Expands `op` in `graph`, and checks that the results have the types that inference promised.
Values expand_in(Graph& graph, const Operator& op, const Values& inputs, Types out_types);

/// For a cache of what something comes to with values of this type.
void append_type_key(std::string& key, const TensorType& type, bool flag);

/// Runs the steps on this thread, outside the engine, and gives `take(number, values)` each output.
void run_steps(const Graph& graph, std::span<const View> inputs, FunctionRef<void(size_t, const View&)> take);

/// The content of `type`, which must outlive the view.
View view_of_content(const TensorType& type);
Content content_of(const View& values);

/// Appends the steps that carry `out_grads` from `outputs` back to each of `variables`, through the
/// steps from `first_step` on. A result is empty where the gradient is zero.
Values differentiate(Graph& graph, const Values& outputs, const Values& out_grads, const Values& variables,
                     size_t first_step = 0);

}  // namespace mx
