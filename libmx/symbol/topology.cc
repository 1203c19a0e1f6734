#include "mx/symbol/topology.h"

namespace mx {

Topology::Topology(const Symbol& symbol) {
  struct Visit {
    const NodeRef* node;
    size_t next_child;
  };
  std::vector<Visit> stack;
  const auto enter = [&](const NodeRef& node) {
    if (indices_.emplace(node.get(), -1).second) stack.push_back({&node, 0});
  };
  for (const Entry& output : symbol.outputs) {
    enter(output.node);
    while (!stack.empty()) {
      const NodeRef& node = *stack.back().node;
      const size_t child = stack.back().next_child++;
      if (child < node->inputs.size()) {
        enter(node->inputs[child].node);
      } else if (child < node->inputs.size() + node->control_dependencies.size()) {
        enter(node->control_dependencies[child - node->inputs.size()]);
      } else {
        append(node);
        stack.pop_back();
      }
    }
  }
}

void Topology::append(const NodeRef& node) {
  indices_[node.get()] = static_cast<int>(nodes_.size());
  nodes_.push_back(node);
  first_entries_.push_back(first_entries_.back() + node->output_count());
  is_auxiliary_.push_back(false);
  for (size_t input = 0; input < node->inputs.size(); ++input) {
    if (node->op->mutates(input, true)) is_auxiliary_[index(*node->inputs[input].node)] = true;
  }
}

std::vector<NodeRef> Topology::variables(InputKind kind) const {
  std::vector<NodeRef> found;
  for (size_t index = 0; index < nodes_.size(); ++index) {
    const bool is_wanted = kind == InputKind::all || is_auxiliary_[index] == (kind == InputKind::auxiliary);
    if (nodes_[index]->is_variable() && is_wanted) found.push_back(nodes_[index]);
  }
  return found;
}

Readers::Readers(const Symbol& symbol, const Topology& topology)
    : topology_(&topology), by_entry_(topology.entry_count()) {
  for (const NodeRef& node : topology.nodes()) {
    for (const Entry& input : node->inputs) by_entry_[topology.entry(input)].push_back(node.get());
  }
  for (const Entry& output : symbol.outputs) by_entry_[topology.entry(output)].push_back(nullptr);
}

}  // namespace mx
