#include <cstring>
#include <map>
#include <set>

#include "mx/operator/declare.h"
#include "passes.h"

namespace mx {
namespace {

/// Its first input if a source is present, and zeros otherwise. In place, the first costs nothing.
struct Gate {
  int64_t source = 0;

  void fields(Fields& f) { f("source", source, "Its number in the second input."); }
  void ports(Ports& p) const {
    p.input("gradient");
    p.input("is_present").any_dtype();
  }
  void infer(Inference& io) const { io.same_shape(1); }

  void run(const KernelCall& call) const {
    const View& result = call.out[0];
    if (result.bytes() == 0) return;
    if (call.in[1].as<uint8_t>()[source] == 0) {
      std::memset(result.data, 0, result.bytes());
    } else if (result.data != call.in[0].data) {
      std::memcpy(result.data, call.in[0].data, result.bytes());
    }
  }
};

const Family gates([] {
  declare<Gate>("_internal_gate", "Drops the gradient of an absent head.").in_place();
});

class Gating {
 public:
  explicit Gating(CompiledGraph& compiled)
      : compiled_(compiled),
        graph_(compiled.graph),
        head_count_(static_cast<int>(compiled.forward_output_count)),
        source_of_(graph_.types.size()) {
    for (int head = 0; head < head_count_; ++head) {
      const ValueId gradient = graph_.inputs[compiled.variable_count + head];
      source_of_[gradient] = head;
      head_gradients_.insert(gradient);
    }
  }

  void run() {
    is_present_ = graph_.add_input({{head_count_}, DType::uint8});
    for (Step& step : std::exchange(graph_.steps, {})) {
      if (step.is_backward) {
        gate_inputs(step);
      } else if (step.op->traits().is_loss_head) {
        losses_.insert(step.place);
      }
      graph_.steps.push_back(std::move(step));
    }
    GradientSources& sources = compiled_.sources;
    graph_.types[is_present_.id()].shape = {always() + 1 + std::ssize(sources.joins)};
    for (const ValueId gradient : std::span(graph_.outputs).subspan(head_count_))
      sources.of_gradient.push_back(source_of_[gradient].value_or(always()));
  }

 private:
  int always() const { return head_count_; }

  void gate_inputs(Step& step) {
    const std::set<int> sources = sources_of(step);
    if (sources.empty()) return;
    for (ValueId& input : step.inputs) {
      const int source = source_of_[input].value_or(always());
      // The gradient of an absent head itself is zeros already.
      if (sources.size() == 1 || source == always() || head_gradients_.contains(input)) continue;
      graph_.current_place = step.place;
      input = call(Gate{source}, {Value(graph_, input), is_present_}).id();
    }
    const int joined = join(sources);
    for (const ValueId output : step.outputs) source_of_[output] = joined;
  }

  std::set<int> sources_of(const Step& step) const {
    std::set<int> sources;
    if (losses_.contains(step.place)) sources.insert(always());
    for (const ValueId input : step.inputs) {
      if (source_of_[input]) sources.insert(*source_of_[input]);
    }
    // A loss may pass on a forward value as its gradient, which shows only where that is added to another.
    const auto has_source = [&](ValueId input) { return source_of_[input].has_value(); };
    if (!sources.empty() && step.op->name() == "elemwise_add" &&
        !std::ranges::all_of(step.inputs, has_source))
      sources.insert(always());
    return sources;
  }

  int join(const std::set<int>& sources) {
    if (sources.size() == 1) return *sources.begin();
    std::vector<std::vector<int>>& joins = compiled_.sources.joins;
    const auto [known, is_new] = joined_.emplace(sources, always() + 1 + joins.size());
    if (is_new) joins.emplace_back(sources.begin(), sources.end());
    return known->second;
  }

  CompiledGraph& compiled_;
  Graph& graph_;
  int head_count_;
  std::vector<std::optional<int>> source_of_;  // by ValueId; none for what is not a gradient
  std::set<ValueId> head_gradients_;
  std::set<std::string> losses_;  // their places, which the steps of their gradients have too
  std::map<std::set<int>, int> joined_;
  Value is_present_;
};

}  // namespace

void gate_absent_heads(CompiledGraph& compiled) { Gating(compiled).run(); }

std::vector<bool> GradientSources::heads_behind(const std::vector<bool>& is_wanted, size_t head_count) const {
  std::vector<bool> is_behind(head_count + 1 + joins.size());
  for (size_t gradient = 0; gradient < is_wanted.size(); ++gradient) {
    if (!is_wanted[gradient]) continue;
    if (of_gradient.empty()) return std::vector(head_count, true);
    is_behind[of_gradient[gradient]] = true;
  }
  for (size_t join = joins.size(); join-- > 0;) {
    for (const int source : joins[join])
      is_behind[source] = is_behind[source] || is_behind[head_count + 1 + join];
  }
  is_behind.resize(head_count);
  return is_behind;
}

void GradientSources::add_joins(std::vector<uint8_t>& is_present) const {
  is_present.push_back(1);
  for (const std::vector<int>& join : joins)
    is_present.push_back(std::ranges::any_of(join, [&](int source) { return is_present[source] != 0; }) ? 1
                                                                                                        : 0);
}

}  // namespace mx
