#include "passes.h"

namespace mx {

std::string Plan::describe() const {
  const auto value_text = [&](ValueId id) {
    const Place& place = places[id];
    if (place.slot != in_arena) return text("slot", place.slot);
    return text(place.is_on_device ? "device+" : "arena+", place.offset);
  };
  std::string out;
  for (size_t index = 0; index < graph.steps.size(); ++index) {
    const Step& step = graph.steps[index];
    if (index == 0 || step.is_backward != graph.steps[index - 1].is_backward) {
      out += step.is_backward ? "Backward plan:\n" : "Forward plan:\n";
    }
    out += text("\t", step.place, ": ", operator_text(*step.op));
    for (const ValueId input : step.inputs) out += text(" ", value_text(input));
    out += " ->";
    for (const ValueId output : step.outputs) out += text(" ", value_text(output), " ", graph.types[output]);
    out += '\n';
  }
  size_t cached_bytes = 0;
  for (const std::shared_ptr<const Constant>& constant : constants) {
    for (const ValueId output : constant->graph.outputs)
      cached_bytes += constant->graph.types[output].bytes();
  }
  out += text("Engine tasks: ", forward.size(), " forward, ", backward.size(), " backward\n");
  return text(out, "Arena: ", arena_bytes, " bytes; cached from parameters: ", cached_bytes, " bytes\n");
}

}  // namespace mx
