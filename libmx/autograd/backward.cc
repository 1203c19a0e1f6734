#include <ranges>

#include "mx/autograd/tape.h"
#include "mx/common/error.h"
#include "mx/ndarray/array_set.h"
#include "mx/ndarray/sparse.h"

namespace mx::autograd {
namespace {

constexpr const char* freed_message =
    "an earlier backward pass has freed the recorded graph; pass retain_graph=True to that one to "
    "differentiate again";

Entry head_entry(const NDArray& head) {
  const std::shared_ptr<TapeEntry>& entry = head.tape_entry();
  require(entry != nullptr, "cannot differentiate an array that was not computed inside autograd.record()");
  require(!tape_node(entry->node).is_freed, freed_message);
  return entry_of(head);
}

class BackwardPass {
 public:
  BackwardPass(const Symbol& heads, std::span<const NDArray> variables)
      : topology_(heads),
        gradients_(topology_.entry_count()),
        is_target_(topology_.entry_count()),
        is_on_path_(topology_.nodes().size()) {
    for (size_t index = 0; index < variables.size(); ++index) {
      const Entry entry = entry_of(variables[index]);
      require(tape_node(entry.node).requires_gradient, "variable ", index,
              " has no gradient attached; call attach_grad before recording");
      require(topology_.contains(*entry.node), "variable ", index, " was not used to compute the heads");
      is_target_[topology_.entry(entry)] = true;
    }
    for (const NodeRef& node : topology_.nodes()) {
      require(!tape_node(node).is_freed || !tape_node(node).requires_gradient, freed_message);
      if (variables.empty() && node->is_variable())
        is_target_[topology_.entry(*node)] = tape_node(node).requires_gradient;
      is_on_path_[topology_.index(*node)] =
          std::ranges::any_of(node->inputs, [&](const Entry& input) { return is_wanted(input); });
    }
  }

  void add(const Entry& entry, NDArray gradient) {
    if (gradient.is_none()) return;
    NDArray& total = gradients_[topology_.entry(entry)];
    total = total.is_none() ? std::move(gradient) : apply("elemwise_add", Arrays{total, gradient});
  }

  void propagate(bool frees_tape) {
    for (const NodeRef& node : std::views::reverse(topology_.nodes())) {
      if (node->is_variable()) continue;
      if (is_on_path_[topology_.index(*node)]) propagate_through(node);
      if (frees_tape) free_node(tape_node(node));
    }
  }

  // Stored last, so that a pass that fails changes no gradient.
  void store_in_variables() const {
    for (const NodeRef& node : topology_.variables(InputKind::all)) {
      TapeNode& variable = tape_node(node);
      if (!variable.requires_gradient) continue;
      const NDArray& gradient = gradients_[topology_.entry(variable)];
      const NDArray& stored = variable.gradient;
      if (variable.request == GradRequest::write) {
        gradient.is_none() ? invoke("_set_value", {}, {{"src", 0}}, stored)
                           : invoke("_copyto", {&gradient, 1}, {}, stored);
      } else if (!gradient.is_none()) {
        invoke("elemwise_add", Arrays{stored, with_dtype(gradient, stored.dtype())}, {}, stored);
      }
      variable.is_fresh = true;
    }
  }

  ArraySet stored_gradients() const {
    ArraySet stored;
    for (const NodeRef& node : topology_.nodes()) stored.add(tape_node(node).gradient);
    return stored;
  }

  NDArray result_for(const NDArray& variable, const Entry& entry) const {
    NDArray gradient = gradients_[topology_.entry(entry)];
    if (gradient.is_none()) gradient = zeros(variable.type(), variable.context());
    // A copy, since one array may be the gradient of several values.
    const StorageType storage = gradient_storage(variable.storage(), gradient.storage());
    NDArray result = apply("_copyto", {&gradient, 1}, {},
                           NDArray(with_storage(gradient.type(), storage), gradient.context()));
    if (is_recording()) {
      // Even a constant gradient has a derivative: zero.
      TapeNode& node = tape_node(result.tape_entry()->node);
      node.control_dependencies.push_back(entry.node);
      node.requires_gradient = true;
    }
    return result;
  }

  static NDArray with_dtype(const NDArray& array, DType dtype) {
    return array.dtype() == dtype ? array : apply("Cast", {&array, 1}, {{"dtype", dtype}});
  }

 private:
  bool is_wanted(const Entry& entry) const {
    return is_target_[topology_.entry(entry)] || is_on_path_[topology_.index(*entry.node)];
  }

  void propagate_through(const NodeRef& node) {
    Arrays out_grads;
    for (int output = 0; output < node->output_count(); ++output) {
      const int entry = topology_.entry(*node, output);
      out_grads.push_back(is_target_[entry] ? gradients_[entry] : std::move(gradients_[entry]));
    }
    Backward* backward = tape_node(node).backward.get();
    if (backward == nullptr ||
        (std::ranges::all_of(out_grads, &NDArray::is_none) && !backward->starts_gradient()))
      return;
    std::vector<bool> wanted;
    for (const Entry& input : node->inputs) wanted.push_back(is_wanted(input));
    Arrays in_grads = backward->run(node, out_grads, wanted);
    for (size_t input = 0; input < in_grads.size(); ++input)
      add(node->inputs[input], std::move(in_grads[input]));
  }

  static void free_node(TapeNode& node) {
    node.is_freed = true;
    node.backward.reset();
    node.inputs.clear();
    node.control_dependencies.clear();
    node.result_of.clear();
  }

  Topology topology_;
  std::vector<NDArray> gradients_;  // by entry
  std::vector<bool> is_target_;     // by entry
  std::vector<bool> is_on_path_;    // by node: some input leads to a target
};

}  // namespace

Arrays backward(std::span<const NDArray> heads, std::span<const NDArray> head_gradients,
                std::span<const NDArray> variables, const BackwardOptions& options) {
  Symbol head_entries;
  for (const NDArray& head : heads) head_entries.outputs.push_back(head_entry(head));
  // Some heads may be constants, such as the counter among a loop's results.
  require(std::ranges::any_of(head_entries.outputs,
                              [](const Entry& head) { return tape_node(head.node).requires_gradient; }),
          "cannot differentiate an array that depends on no variable; call attach_grad on the "
          "inputs, then compute inside autograd.record()");
  BackwardPass pass(head_entries, variables);
  std::vector<Entry> variable_entries;
  for (const NDArray& variable : variables) variable_entries.push_back(entry_of(variable));

  const bool may_overwrite_heads = variables.empty() && !head_gradients.empty();
  const ArraySet written = may_overwrite_heads ? pass.stored_gradients() : ArraySet();
  const ModeScope mode(options.creates_graph, is_training());
  for (size_t index = 0; index < heads.size(); ++index) {
    const NDArray& head = heads[index];
    NDArray gradient = index < head_gradients.size() ? head_gradients[index] : NDArray();
    if (gradient.is_none())
      gradient =
          invoke("_set_value", {}, {{"src", 1}}, NDArray({head.shape(), head.dtype()}, head.context()));
    require(differ_only_in_unit_axes(gradient.shape(), head.shape()), "head gradient ", index, " has shape ",
            gradient.shape(), ", but the head has shape ", head.shape());
    if (gradient.shape() != head.shape()) gradient = reshape(gradient, head.shape());
    // It may reach one variable unchanged after it has been overwritten as the gradient of another.
    if (written.overlaps(gradient)) gradient = apply("_copyto", {&gradient, 1});
    pass.add(head_entries.outputs[index], BackwardPass::with_dtype(gradient, head.dtype()));
  }
  // The recorded backward pass leads into the old tape, which must then stay.
  pass.propagate(!options.retains_graph && !options.creates_graph);

  if (variables.empty()) pass.store_in_variables();
  Arrays results;
  for (size_t index = 0; index < variables.size(); ++index)
    results.push_back(pass.result_for(variables[index], variable_entries[index]));
  return results;
}

std::vector<bool> needs_head_gradients(std::span<const NDArray> heads) {
  Symbol tape;
  for (const NDArray& head : heads) tape.outputs.push_back(head_entry(head));
  const Topology topology(tape);
  std::vector<bool> is_needed(topology.entry_count());
  const auto needs = [&](const Entry& entry) -> bool { return is_needed[topology.entry(entry)]; };
  for (const NodeRef& node : topology.nodes()) {
    const Backward* backward = tape_node(node).backward.get();
    if (node->is_variable()) is_needed[topology.entry(*node)] = tape_node(node).requires_gradient;
    if (backward == nullptr || std::ranges::none_of(node->inputs, needs)) continue;
    std::vector<bool> is_wanted;
    for (const Entry& input : node->inputs) is_wanted.push_back(needs(input));
    int entry = topology.entry(*node);
    for (const bool is_carried : backward->needed_out_grads(*node, is_wanted))
      is_needed[entry++] = is_carried;
  }
  std::vector<bool> results;
  for (const Entry& head : tape.outputs) results.push_back(needs(head));
  return results;
}

}  // namespace mx::autograd
