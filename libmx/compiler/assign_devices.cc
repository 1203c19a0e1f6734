#include "mx/operator/declare.h"
#include "passes.h"

namespace mx {
namespace {

struct Transfer {
  Device* device = nullptr;
  bool to_device = false;

  void fields(Fields& f) { f("to_device", to_device, "Whether it copies from the host, and not to it."); }
  void infer(Inference& io) const { io.same_shape(); }
  void run(const KernelCall& call) const {
    const View& target = call.out[0];
    to_device ? device->copy_from_host(target.data, call.in[0].data, target.bytes())
              : device->copy_to_host(target.data, call.in[0].data, target.bytes());
  }
};

const Family transfers([] { declare<Transfer>("_internal_transfer", "Copies between host and device."); });

}  // namespace

bool is_transfer(const Step& step) { return settings_of<Transfer>(*step.op) != nullptr; }

void assign_devices(Plan& plan, const Backend& backend) {
  Graph& graph = plan.graph;
  const std::vector<bool> is_mutated = find_mutated(graph);
  std::vector<bool> is_on_device(graph.types.size());
  std::vector<ValueId> copy_of(graph.types.size(), -1);
  const auto on_side = [&](ValueId id, bool wants_device) {
    if (is_on_device[id] == wants_device) return id;
    if (copy_of[id] < 0) {
      copy_of[id] = call(Transfer{&backend.device(), wants_device}, {Value(graph, id)}).id();
      is_on_device.push_back(wants_device);
    }
    return copy_of[id];
  };
  const auto fetch_outputs = [&](size_t begin, size_t end) {
    graph.current_place = graph.is_in_backward ? "gradient" : "output";
    for (size_t index = begin; index < end; ++index)
      graph.outputs[index] = on_side(graph.outputs[index], false);
  };

  for (Step& step : std::exchange(graph.steps, {})) {
    // A copy of a value that is mutated would go stale.
    const auto must_stay = [&](ValueId id) -> bool { return is_mutated[id]; };
    const bool may_move = std::ranges::none_of(step.inputs, must_stay) && !must_stay(step.outputs[0]);
    const bool goes_to_device = may_move && (step.op->traits().is_view ? is_on_device[step.inputs[0]]
                                                                       : backend.supports(graph, step));
    graph.current_place = step.place;
    graph.is_in_backward = step.is_backward;
    for (ValueId& input : step.inputs) input = on_side(input, goes_to_device);
    for (const ValueId output : step.outputs) is_on_device[output] = goes_to_device;
    graph.steps.push_back(std::move(step));
  }
  // The copies of forward results must be made in the forward pass, whoever else has asked for them.
  std::ranges::fill(copy_of, -1);
  graph.is_in_backward = false;
  fetch_outputs(0, plan.forward_output_count);
  graph.is_in_backward = true;
  fetch_outputs(plan.forward_output_count, graph.outputs.size());
  std::ranges::stable_partition(graph.steps, [](const Step& step) { return !step.is_backward; });

  plan.device = &backend.device();
  for (const bool is_there : is_on_device) plan.places.push_back({.is_on_device = is_there});
}

}  // namespace mx
