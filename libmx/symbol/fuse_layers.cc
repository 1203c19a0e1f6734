#include "mx/common/parse.h"
#include "mx/graph/registry.h"
#include "mx/symbol/node_setup.h"
#include "mx/symbol/quantization.h"
#include "mx/symbol/topology.h"

namespace mx {
namespace {

bool is_foldable_norm(const Node& node) {
  return node.op->name() == "BatchNorm" && node.op->setting("axis") == "1" && node.op->visible_outputs() == 1;
}

bool is_plain_sum(const Node& node) { return node.op->name() == "elemwise_add"; }

// Those that MXNet can fuse too.
bool is_fusable_activation(const Node& node) {
  const std::string& name = node.op->name();
  if (name == "clip") return parse_real(node.op->setting("a_min")) == 0;
  if (name != "Activation" && name != "LeakyReLU") return name == "relu";
  const std::string& kind = node.op->setting("act_type");
  return kind == "relu" || kind == "leaky" || kind == "gelu";
}

/// Changes the nodes of a symbol.
class LayerFuser {
 public:
  explicit LayerFuser(const Symbol& symbol) : topology_(symbol), readers_(symbol, topology_) {}

  void run() {
    for (const NodeRef& node : topology_.nodes()) {
      if (node->is_variable()) continue;
      chain_ = {node.get()};
      flags_.clear();
      if (node->op->name() == "FullyConnected") {
        replace_chain(fused_dense);
      } else if (node->op->name() == "Convolution" && !node->op->setting("layout").ends_with('C')) {
        extend(is_foldable_norm, "with_bn");
        const bool has_sum = extend(is_plain_sum, "with_sum");
        extend(is_fusable_activation, has_sum ? "with_postsum_act" : "with_act");
        replace_chain(fused_convolution);
      }
    }
  }

 private:
  bool extend(bool (*fits)(const Node&), const char* flag) {
    const std::vector<Node*>& readers = readers_.of(*chain_.back());
    if (readers.size() != 1 || readers[0] == nullptr || !fits(*readers[0])) return false;
    // Both operands of a sum may be convolutions, and the first has taken it.
    if (!taken_.insert(readers[0]).second) return false;
    chain_.push_back(readers[0]);
    flags_[flag] = "true";
    return true;
  }

  // The last node becomes the fused one, so its readers need no change.
  void replace_chain(const char* fused_operator) {
    std::vector<Entry> operands;
    NodeRef previous;
    for (size_t link = 0; link < chain_.size(); ++link) {
      const auto copy = std::make_shared<Node>(*chain_[link]);
      copy->control_dependencies.clear();
      copy->inputs.assign(link > 0 ? 1 : 0, {previous, 0});
      for (const Entry& input : chain_[link]->inputs) {
        if (link > 0 && input.node.get() == chain_[link - 1]) continue;
        copy->inputs.push_back(Symbol::variable(text(input.name(), operands.size())).outputs[0]);
        operands.push_back(input);
      }
      if (copy->op->name() == "relu") {  // MXNet knows only the other spelling here
        copy->attributes = {{"act_type", "relu"}};
        parse_operator(*copy, Registry::get().at("Activation"), 1);
      }
      previous = copy;
    }
    Node& fused = *chain_.back();
    fused.inputs = operands;
    fused.attributes = flags_;
    parse_operator(fused, Registry::get().at(fused_operator), operands.size(),
                   {std::make_shared<const Symbol>(outputs_of(previous))});
  }

  const Topology topology_;
  const Readers readers_;
  std::set<const Node*> taken_;
  std::vector<Node*> chain_;
  std::map<std::string, std::string> flags_;
};

}  // namespace

Symbol fuse_layers(const Symbol& symbol) {
  Symbol result = symbol.deep_copy();
  LayerFuser(result).run();
  return result;
}

}  // namespace mx
