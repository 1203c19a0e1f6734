#include <numeric>

#include "arena_allocator.h"
#include "mx/operator/expression.h"
#include "passes.h"

namespace mx {
namespace {

class Planner {
 public:
  Planner(Plan& plan, bool reuses_memory) : plan_(plan), graph_(plan.graph), reuses_memory_(reuses_memory) {}

  void run() {
    remove_views();
    place_inputs_and_outputs();
    find_last_readers();
    for (size_t index = 0; index < graph_.steps.size(); ++index) place_results(index);
    for (size_t id = 0; id < owner_.size(); ++id) plan_.places[id] = plan_.places[owner_[id]];
    plan_.arena_bytes = host_arena_.size();
    plan_.device_arena_bytes = device_arena_.size();
  }

 private:
  static constexpr size_t never = -1;

  void remove_views() {
    owner_.resize(graph_.types.size());
    std::iota(owner_.begin(), owner_.end(), 0);
    std::erase_if(graph_.steps, [&](const Step& step) {
      if (step.op->traits().is_view) owner_[step.outputs[0]] = owner_[step.inputs[0]];
      return step.op->traits().is_view;
    });
  }

  // A step writes straight to an output's array, unless the value has another place already or is
  // made in the wrong pass. Then a copy is added.
  void place_inputs_and_outputs() {
    std::vector<Plan::Place>& places = plan_.places;
    places.resize(graph_.types.size());
    is_from_backward_.resize(graph_.types.size());
    for (const Step& step : graph_.steps) {
      for (const ValueId output : step.outputs) is_from_backward_[output] = step.is_backward;
    }
    int slot = 0;
    for (const ValueId input : graph_.inputs) places[input].slot = slot++;
    for (size_t index = 0; index < graph_.outputs.size(); ++index) {
      ValueId& output = graph_.outputs[index];
      const bool is_gradient = index >= plan_.forward_output_count;
      if (!is_in_arena(owner_[output]) || is_from_backward_[owner_[output]] != is_gradient) {
        graph_.is_in_backward = is_gradient;
        graph_.current_place = is_gradient ? "gradient" : "output";
        output = call("_copyto", {Value(graph_, output)}).id();
        owner_.push_back(output);
        places.emplace_back();
        is_from_backward_.push_back(is_gradient);
      }
      places[owner_[output]].slot = slot++;
    }
    std::ranges::stable_partition(graph_.steps, [](const Step& step) { return !step.is_backward; });
  }

  // What the backward pass reads of the forward pass stays whole, so that backward can be repeated.
  void find_last_readers() {
    last_reader_.resize(owner_.size());
    for (size_t index = 0; index < graph_.steps.size(); ++index) {
      const Step& step = graph_.steps[index];
      for (const ValueId output : step.outputs) last_reader_[output] = index;
      for (const ValueId input : step.inputs) {
        last_reader_[owner_[input]] = step.is_backward && !is_from_backward_[owner_[input]] ? never : index;
      }
    }
  }

  bool is_in_arena(ValueId owner) const { return plan_.places[owner].slot == Plan::in_arena; }

  ArenaAllocator& arena_of(ValueId id) { return plan_.places[id].is_on_device ? device_arena_ : host_arena_; }

  bool dies_at(ValueId owner, size_t step_index) const {
    return reuses_memory_ && is_in_arena(owner) && last_reader_[owner] == step_index;
  }

  // An input whose memory the first output may take over. Every input that shares it must allow that.
  std::optional<ValueId> donor_for(size_t step_index) const {
    const Step& step = graph_.steps[step_index];
    const auto allows = [&](size_t input) {
      return step.op->may_overwrite(0, input) &&
             graph_.types[step.inputs[input]] == graph_.types[step.outputs[0]];
    };
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      const ValueId owner = owner_[step.inputs[input]];
      bool is_fit = allows(input) && dies_at(owner, step_index);
      for (size_t other = 0; is_fit && other < step.inputs.size(); ++other) {
        is_fit = owner_[step.inputs[other]] != owner || allows(other);
      }
      if (is_fit) return owner;
    }
    return std::nullopt;
  }

  void place_results(size_t step_index) {
    const Step& step = graph_.steps[step_index];
    for (const ValueId output : step.outputs) {
      if (!is_in_arena(output)) continue;
      if (const std::optional<ValueId> donor =
              output == step.outputs[0] ? donor_for(step_index) : std::nullopt) {
        plan_.places[output] = plan_.places[*donor];
        last_reader_[*donor] = never;
      } else {
        plan_.places[output].offset = arena_of(output).allocate(graph_.types[output].bytes());
      }
    }
    const auto release_if_dead = [&](ValueId id) {
      const ValueId owner = owner_[id];
      if (!dies_at(owner, step_index)) return;
      arena_of(owner).release(plan_.places[owner].offset, graph_.types[owner].bytes());
      last_reader_[owner] = never;
    };
    std::ranges::for_each(step.inputs, release_if_dead);
    std::ranges::for_each(step.outputs, release_if_dead);
  }

  Plan& plan_;
  Graph& graph_;
  bool reuses_memory_;
  std::vector<ValueId> owner_;  // the value whose memory each one is a view of, or itself
  std::vector<bool> is_from_backward_;
  std::vector<size_t> last_reader_;
  ArenaAllocator host_arena_;
  ArenaAllocator device_arena_;
};

}  // namespace

void plan_memory(Plan& plan, bool reuses_memory) { Planner(plan, reuses_memory).run(); }

}  // namespace mx
