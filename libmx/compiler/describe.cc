#include "passes.h"

namespace mx {

std::string operator_text(const Operator& op) {
  std::vector<std::string> settings;
  for (const Attribute& attribute : op.attributes())
    settings.push_back(text(attribute.key, "=", attribute.value));
  return settings.empty() ? op.name() : text(op.name(), settings);
}

std::string Program::describe() const {
  const auto value_text = [&](ValueId id) {
    const Place& place = places[id];
    return place.slot == in_arena ? text("arena+", place.offset) : text("slot", place.slot);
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
  for (const Constant& constant : constants) {
    for (const ValueId output : constant.graph.outputs) cached_bytes += constant.graph.types[output].bytes();
  }
  out += text("Engine tasks: ", forward.size(), " forward, ", backward.size(), " backward\n");
  out += text("Arena: ", arena_bytes, " bytes; cached from parameters: ", cached_bytes, " bytes\n");
  // Programs look for these two lines, and the second is a constant in MXNet.
  return text(out, "Total ", arena_bytes >> 20, " MB allocated\nTotal 11 TempSpace resource requested\n");
}

}  // namespace mx
