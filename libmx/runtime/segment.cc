#include "segment.h"

#include <limits>

namespace mx {
namespace {

bool is_inferred(const Node& node) {
  return node.is_variable() ? node.attributes.contains(inferred_tag) : node.op->traits().is_inferred;
}

class Splitter {
 public:
  explicit Splitter(const Program& program)
      : program_(program),
        topology_(program.topology()),
        is_weight_(topology_.entry_count()),
        is_state_(topology_.entry_count()),
        last_reader_(topology_.entry_count(), -1) {
    auto next_flag = program.is_weight().begin();
    for (const NodeRef& node : topology_.nodes()) {
      const int index = topology_.index(*node);
      if (node->is_variable()) {
        is_weight_[topology_.entry(*node)] = *next_flag++;
        is_state_[topology_.entry(*node)] = topology_.is_auxiliary(*node);
      }
      for (const Entry& input : node->inputs) last_reader_[topology_.entry(input)] = index;
      for (const NodeRef& earlier : node->control_dependencies)
        last_reader_[topology_.entry(*earlier)] = index;
    }
    for (const Entry& output : program.symbol().outputs)
      last_reader_[topology_.entry(output)] = std::numeric_limits<int>::max();
  }

  std::vector<Segment> run(const std::vector<NodeKind>& kinds) {
    std::vector<NodeRef> kernels;
    std::vector<NodeRef> undecided;  // they stay with the next node, which most likely reads them
    NodeKind current = NodeKind::kernel;
    for (const NodeRef& node : topology_.nodes()) {
      if (node->is_variable()) continue;
      const NodeKind kind = kinds[topology_.index(*node)];
      if (kind == NodeKind::kernel_of_any_segment) {
        undecided.push_back(node);
        continue;
      }
      if (kind != NodeKind::host_call && std::exchange(current, kind) != kind)
        add_kernels(std::exchange(kernels, {}));
      std::ranges::copy(std::exchange(undecided, {}), std::back_inserter(kernels));
      if (kind == NodeKind::host_call) {
        add_kernels(std::exchange(kernels, {}));
        add_host_call(node);
      } else {
        kernels.push_back(node);
      }
    }
    std::ranges::copy(undecided, std::back_inserter(kernels));
    add_kernels(kernels);
    return std::move(segments_);
  }

 private:
  void add_host_call(const NodeRef& node) {
    Segment segment{.host_call = node};
    for (const Entry& input : node->inputs) segment.inputs.push_back(topology_.entry(input));
    for (int output = 0; output < node->output_count(); ++output)
      segment.outputs.push_back(topology_.entry(*node, output));
    std::vector<bool> is_weight;
    for (const int entry : segment.inputs) is_weight.push_back(is_weight_[entry]);
    // What depends on weights alone is thus computed once, and not at every step.
    for (size_t body = 0; body < node->op->definition().subgraph_names.size(); ++body) {
      segment.bodies.push_back(std::make_unique<Program>(
          *node->op->subgraphs()[body], weights_of_body(*node->op, body, is_weight), program_));
    }
    add(std::move(segment), *node);
  }

  // The nodes are copied into a symbol of their own, with a variable for each value from outside.
  void add_kernels(const std::vector<NodeRef>& nodes) {
    if (nodes.empty()) return;
    Segment segment;
    Symbol part;
    std::unordered_map<int, Entry> copies;
    std::unordered_map<const Node*, int> entry_of_variable;
    NodeRef previous;
    for (const NodeRef& node : nodes) {
      const auto copy = std::make_shared<Node>(*node);
      for (Entry& input : copy->inputs) {
        const int entry = topology_.entry(input);
        if (!copies.contains(entry)) {
          copies[entry] = Symbol::variable(input.name()).outputs[0];
          entry_of_variable[copies[entry].node.get()] = entry;
          if (is_inferred(*input.node)) copies[entry].node->attributes[inferred_tag] = "1";
        }
        input = copies[entry];
      }
      // The order stays, since it matters to operators that mutate.
      copy->control_dependencies.assign(previous ? 1 : 0, previous);
      previous = copy;
      for (int output = 0; output < node->output_count(); ++output) {
        const int entry = topology_.entry(*node, output);
        copies[entry] = {copy, output};
        if (last_reader_[entry] <= topology_.index(*nodes.back())) continue;
        segment.outputs.push_back(entry);
        part.outputs.push_back(copies[entry]);
      }
    }
    std::vector<bool> is_weight;
    for (const NodeRef& variable : part.variables(InputKind::all))
      is_weight.push_back(is_weight_[segment.inputs.emplace_back(entry_of_variable.at(variable.get()))]);
    segment.kernels = std::make_unique<Program>(part, std::move(is_weight), program_);
    add(std::move(segment), *nodes.back());
  }

  void add(Segment segment, const Node& last) {
    const auto ends_here = [&](int entry) { return last_reader_[entry] <= topology_.index(last); };
    std::ranges::copy_if(segment.inputs, std::back_inserter(segment.last_reads), ends_here);
    for (size_t input = 0; input < segment.inputs.size(); ++input) {
      const int entry = segment.inputs[input];
      // A Custom operator may write to its states in the backward pass too, so it must get no copy.
      const bool is_own = segment.host_call && segment.host_call->op->mutates(input, false);
      if (is_state_[entry] && !ends_here(entry) && !is_own) segment.shared_states.push_back(input);
    }
    segments_.push_back(std::move(segment));
  }

  const Program& program_;
  const Topology& topology_;
  std::vector<bool> is_weight_;   // by entry
  std::vector<bool> is_state_;    // by entry
  std::vector<int> last_reader_;  // by entry
  std::vector<Segment> segments_;
};

}  // namespace

std::vector<Segment> split_into_segments(const Program& program, const std::vector<NodeKind>& kinds) {
  return Splitter(program).run(kinds);
}

}  // namespace mx
