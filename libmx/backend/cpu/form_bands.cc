#include <set>

#include "band_schedule.h"
#include "mx/common/parallel.h"
#include "passes.h"

namespace mx {
namespace {

constexpr size_t most_members = 12;
constexpr double most_repetition = 1.15;

class BandFormer {
 public:
  explicit BandFormer(Graph& graph) : graph_(graph), flow_(graph), is_mutated_(find_mutated(graph)) {
    for (const Step& step : graph.steps) sliding_.push_back(step.op->sliding(graph.types_of(step.inputs)));
  }

  void run() {
    for (size_t index = graph_.steps.size(); index-- > 0;) {
      Step& last = graph_.steps[index];
      if (!can_run_in_bands(last)) continue;
      const std::vector<const Step*> group = group_ending_in(last);
      if (group.size() == 1) continue;
      BandSchedule schedule(graph_, group, sliding_);
      const std::string place = text(group.front()->place, " to ", last.place);
      for (const Step* step : group) graph_.steps[step - graph_.steps.data()].op = nullptr;
      if (group.front()->place != last.place) last.place = place;
      last.inputs = schedule.inputs;
      last.op = banded_operator(std::move(schedule));
    }
    std::erase_if(graph_.steps, [](const Step& step) { return step.op == nullptr; });
  }

 private:
  const std::optional<SlidingKernel>& sliding(const Step& step) const {
    return sliding_[&step - graph_.steps.data()];
  }

  // Members run later than they stood, which must not change what they read.
  bool can_run_in_bands(const Step& step) const {
    if (step.op == nullptr || step.outputs.size() != 1 || graph_.types[step.outputs[0]].shape.elements() == 0)
      return false;
    if (std::ranges::any_of(step.inputs, [&](ValueId id) -> bool { return is_mutated_[id]; })) return false;
    if (const std::optional<SlidingKernel>& kernel = sliding(step)) {
      const WindowAxis& rows = kernel->window.axes[1];
      return kernel->window.rank == 2 && rows.pad < rows.extent() &&
             rows.first_input(rows.output - 1) < rows.input && rows.input > 0;
    }
    const Traits& traits = step.op->traits();
    return traits.is_elementwise && !traits.is_view && !traits.is_random;
  }

  // Smaller values stay in the cores' caches as they are.
  bool is_large(ValueId id) const {
    return static_cast<int64_t>(graph_.types[id].bytes()) > core_cache_bytes() / 4 * team_size();
  }

  // How often the group reads `id` row by row.
  int reads_by_rows(const std::vector<const Step*>& group, ValueId id) const {
    int reads = 0;
    for (const Step* step : group) {
      const bool is_like_result = graph_.types[id].shape == graph_.types[step->outputs[0]].shape;
      for (size_t input = 0; input < step->inputs.size(); ++input) {
        if (step->inputs[input] == id && (is_like_result || (input == 0 && sliding(*step)))) ++reads;
      }
    }
    return reads;
  }

  // Every band reads them.
  bool weights_stay_cached(const std::vector<const Step*>& group) const {
    size_t bytes = 0;
    for (const Step* step : group) {
      if (sliding(*step) && step->inputs.size() > 1) bytes += graph_.types[step->inputs[1]].bytes();
    }
    return static_cast<int64_t>(bytes) <= core_cache_bytes() / 2;
  }

  // Later steps are tried first, so that all readers of a value have had their turn before its maker.
  std::vector<const Step*> group_ending_in(const Step& last) const {
    std::vector<const Step*> group = {&last};
    std::set<const Step*, std::greater<>> candidates;
    const auto add_candidates = [&](const Step& reader) {
      for (const ValueId input : reader.inputs) {
        if (flow_.maker(input) != nullptr && is_large(input)) candidates.insert(flow_.maker(input));
      }
    };
    add_candidates(last);
    while (!candidates.empty() && group.size() < most_members) {
      const Step& step = *candidates.extract(candidates.begin()).value();
      if (!can_run_in_bands(step) || step.is_backward != last.is_backward ||
          reads_by_rows(group, step.outputs[0]) != flow_.reads(step.outputs[0]))
        continue;
      group.insert(group.begin(), &step);
      const BandSchedule schedule(graph_, group, sliding_);
      const bool is_roomy = group.size() == 2 || schedule.is_roomy();
      if (is_roomy && weights_stay_cached(group) && schedule.most_repetition() <= most_repetition) {
        add_candidates(step);
      } else {
        group.erase(group.begin());
      }
    }
    return group;
  }

  Graph& graph_;
  Dataflow flow_;
  std::vector<bool> is_mutated_;
  std::vector<std::optional<SlidingKernel>> sliding_;  // by step
};

}  // namespace

void form_bands(Graph& graph) { BandFormer(graph).run(); }

}  // namespace mx
