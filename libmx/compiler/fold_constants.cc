#include <numeric>
#include <set>
#include <unordered_map>

#include "passes.h"

namespace mx {
namespace {

// Values that are connected by constant steps. Each group is recomputed on its own.
class Groups {
 public:
  explicit Groups(size_t values) : parent_(values) { std::iota(parent_.begin(), parent_.end(), 0); }

  ValueId of(ValueId id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }
  void join(ValueId a, ValueId b) { parent_[of(a)] = of(b); }

 private:
  std::vector<ValueId> parent_;
};

// Copies one group of steps into a graph of its own.
class ConstantBuilder {
 public:
  // Steps that depend on nothing belong to no group. Each that reads them gets copies.
  void add_with_sources(const Graph& source, const Step& step, const std::vector<int>& slot_of,
                        const std::vector<const Step*>& literal_makers) {
    std::set<const Step*> needed = {&step};  // in the graph's order
    for (auto next = needed.rbegin(); next != needed.rend(); ++next) {
      for (const ValueId input : (*next)->inputs) {
        if (literal_makers[input] != nullptr && !mapped_.contains(input))
          needed.insert(literal_makers[input]);
      }
    }
    for (const Step* each : needed) add(source, *each, slot_of);
  }

  void add(const Graph& source, const Step& step, const std::vector<int>& slot_of) {
    Values operands;
    for (const ValueId input : step.inputs) {
      if (!mapped_.contains(input)) {
        mapped_[input] = constant_.graph.add_input(source.types[input]);
        constant_.variables.push_back(slot_of[input]);
      }
      operands.push_back(mapped_[input]);
      constant_.signature += text(operands.back().id(), operands.back().type());
    }
    constant_.signature += text(operator_text(*step.op), source.types[step.outputs[0]]);
    constant_.graph.current_place = step.place;
    const Values results = constant_.graph.append(step.op, operands, source.types_of(step.outputs));
    for (size_t index = 0; index < results.size(); ++index) mapped_[step.outputs[index]] = results[index];
  }

  void add_result(ValueId id) {
    results_.push_back(id);
    constant_.graph.outputs.push_back(mapped_.at(id).id());
    constant_.signature += text(">", mapped_.at(id).id());
  }

  const std::vector<ValueId>& results() const { return results_; }

  Constant finish() {
    constant_.graph.remove_dead_steps();
    return std::move(constant_);
  }

 private:
  Constant constant_;
  std::unordered_map<ValueId, Value> mapped_;
  std::vector<ValueId> results_;
};

}  // namespace

void fold_constants(CompiledGraph& compiled) {
  Graph& graph = compiled.graph;
  const std::vector<Dependence> dependences = find_dependences(graph);
  const auto is_constant = [&](ValueId id) { return dependences[id] == Dependence::weights; };
  std::vector<int> slot_of(graph.types.size());
  for (size_t slot = 0; slot < compiled.variable_count; ++slot)
    slot_of[graph.inputs[slot]] = static_cast<int>(slot);

  // A mere view of a parameter costs nothing where it is, and a copy if moved.
  std::vector<bool> is_computed(graph.types.size());
  std::vector<const Step*> literal_makers(graph.types.size());
  Groups groups(graph.types.size());
  for (const Step& step : graph.steps) {
    for (const ValueId output : step.outputs) {
      if (dependences[output] == Dependence::nothing) literal_makers[output] = &step;
      if (!is_constant(output)) continue;
      is_computed[output] = !step.op->traits().is_view || is_computed[step.inputs[0]];
      for (const ValueId input : step.inputs) {
        if (is_constant(input)) groups.join(output, input);
      }
    }
  }

  std::map<ValueId, ConstantBuilder> builders;
  const auto need = [&](ValueId id) {
    if (is_computed[id]) builders[groups.of(id)].add_result(id);
    is_computed[id] = false;
  };
  for (const Step& step : graph.steps) {
    if (is_constant(step.outputs[0]))
      builders[groups.of(step.outputs[0])].add_with_sources(graph, step, slot_of, literal_makers);
  }
  std::erase_if(graph.steps, [&](const Step& step) -> bool { return is_computed[step.outputs[0]]; });
  for (const Step& step : graph.steps) std::ranges::for_each(step.inputs, need);
  std::ranges::for_each(graph.outputs, need);
  graph.remove_dead_steps();

  for (auto& [group, builder] : builders) {
    if (builder.results().empty()) continue;
    graph.inputs.insert(graph.inputs.end(), builder.results().begin(), builder.results().end());
    compiled.constants.push_back(std::make_shared<const Constant>(builder.finish()));
  }
}

}  // namespace mx
