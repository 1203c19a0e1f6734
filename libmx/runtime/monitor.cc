#include "monitor.h"

namespace mx {

void report_values(const Program& program, std::span<const NDArray> variables,
                   std::span<const NDArray> results, bool has_inputs, ValueReport report) {
  const Topology& topology = program.topology();
  std::vector<NDArray> by_entry(topology.entry_count());
  auto next_variable = variables.begin();
  auto next_result = results.begin() + std::ssize(program.symbol().outputs);
  for (const NodeRef& node : topology.nodes()) {
    for (size_t input = 0; has_inputs && input < node->inputs.size(); ++input) {
      const Entry& source = node->inputs[input];
      const NDArray& value = by_entry[topology.entry(source)];
      if (source.node->is_variable()) report(source.name(), *source.node, value);
      if (!value.is_none()) report(text(node->name, "_", node->op->inputs()[input].name), *node, value);
    }
    for (const Entry& output : outputs_of(node).outputs) {
      const NDArray& value = by_entry[topology.entry(output)] =
          node->is_variable() ? *next_variable++ : *next_result++;
      if (!node->is_variable()) report(output.name(), *node, value);
    }
  }
}

}  // namespace mx
