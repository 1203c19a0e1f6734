#include <unordered_map>

#include "mx/autograd/tape.h"
#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/graph/registry.h"
#include "mx/symbol/node_setup.h"
#include "mx/symbol/topology.h"

/// \file
/// A tape holds kernels, many of them private. A symbol names what the user called, wherever it can.

namespace mx::autograd {
namespace {

using Entries = std::vector<Entry>;

Entries new_node(OperatorRef op, Entries inputs) {
  const auto node = std::make_shared<Node>();
  if (op != nullptr) set_operator(*node, std::move(op));
  node->inputs = std::move(inputs);
  Entries outputs;
  for (int output = 0; output < node->output_count(); ++output) outputs.push_back({node, output});
  return outputs;
}

Entries public_node(std::string_view name, Entries inputs, Attributes attributes) {
  return new_node(Registry::get().at_public(name).create(std::move(attributes)), std::move(inputs));
}

Dims dims_of(const Operator& op, const char* key) {
  return parse_dims(*find_attribute(op.attributes(), key));
}

Attributes slice_bounds(const Operator& op) {
  const Dims begin = dims_of(op, "begin");
  const Dims count = dims_of(op, "count");
  const Dims step = dims_of(op, "step");
  std::vector<std::string> ends;
  for (size_t axis = 0; axis < begin.size(); ++axis) {
    const int64_t end = begin[axis] + (count[axis] * step[axis]);
    ends.push_back(end < 0 ? "None" : text(end));
  }
  return {{"begin", begin}, {"end", text(ends)}, {"step", step}};
}

Entries inlined(const Symbol& body, const Entries& inputs) {
  auto next_input = inputs.begin();
  const auto connect = [&](const Node& original, Node& copy) {
    copy.control_dependencies.clear();
    return original.is_variable() ? Entries{*next_input++} : Entries();
  };
  return rebuild(body, connect).outputs;
}

// Of the private operators, those of programs and views have a public form.
Entries as_written(const OperatorRef& op, const Entries& in) {
  if (op == nullptr) return new_node(op, in);
  if (op->name() == "_internal_call") return inlined(*op->subgraphs()[0], in);
  // Public operators take a size of 0 to mean "as it is".
  const auto has_plain_sizes = [&](const char* key) {
    const Dims sizes = dims_of(*op, key);
    return !sizes.empty() && std::ranges::count(sizes, 0) == 0;
  };
  if (op->name() == "_internal_reshape" && has_plain_sizes("shape"))
    return public_node("Reshape", in, op->attributes());
  if (op->name() == "_internal_slice" && has_plain_sizes("count"))
    return public_node("slice", in, slice_bounds(*op));
  return new_node(op, in);
}

Entry as_called(const Entry& entry) {
  const TapeNode& node = tape_node(entry.node);
  require(
      !node.is_freed,
      "a backward pass has freed the recorded graph; take the symbol before it, or pass retain_graph=True");
  const auto call = std::ranges::find(node.result_of, entry.output, &TapeNode::CallResult::output);
  return call == node.result_of.end() ? entry : call->of_call;
}

}  // namespace

Symbol recorded_symbol(const NDArray& array) {
  require(array.tape_entry() != nullptr, "the array was not computed inside autograd.record()");
  const Entry head = as_called(*array.tape_entry());
  std::unordered_map<const Node*, Entries> written;
  // Without recursion: tapes get deeper than the stack.
  for (std::vector<NodeRef> pending = {head.node}; !pending.empty();) {
    const NodeRef node = pending.back();
    Entries inputs;
    for (const Entry& input : node->inputs) {
      const Entry source = as_called(input);
      const auto found = written.find(source.node.get());
      found == written.end() ? pending.push_back(source.node)
                             : inputs.push_back(found->second[source.output]);
    }
    if (inputs.size() < node->inputs.size()) continue;
    if (!written.contains(node.get())) written[node.get()] = as_written(node->op, inputs);
    pending.pop_back();
  }

  Symbol symbol({written.at(head.node.get())[head.output]});
  const Topology topology(symbol);
  int variables = 0;
  int operators = 0;
  for (const NodeRef& node : topology.nodes())
    node->name = node->is_variable() ? text("var", variables++) : text("node_", operators++);
  return symbol;
}

}  // namespace mx::autograd
