#include "mx/formats/stand_ins.h"

#include "mx/operator/declare.h"

namespace mx {
namespace {

constexpr uint64_t most_outputs = 4096;

struct StandIn {
  int64_t inputs = 0;
  int64_t outputs = 1;

  void fields(Fields& f) {
    f("inputs", inputs, "Number of inputs.");
    f("outputs", outputs, "Number of outputs.");
  }
  void ports(Ports& p) const {
    p.variadic("data", inputs);
    if (outputs > 1) p.numbered_outputs(outputs);
  }
  void infer(Inference& /*io*/) const {}
  void infer_dtypes(Inference& /*io*/) const {}
};

std::unique_ptr<Operator> make_stand_in() { return std::make_unique<detail::Declared<StandIn>>(StandIn{}); }

void set_operator(Node& node, const Definition& definition, uint64_t outputs) {
  node.op = definition.create({{"inputs", node.inputs.size()}, {"outputs", outputs}});
}

}  // namespace

void StandIns::replace(Node& node, const std::string& operator_name, const std::string& reason) {
  auto use = std::ranges::find_if(uses_, [&](const Use& known) {
    return known.definition.name == operator_name && known.definition.doc == reason;
  });
  if (use == uses_.end()) {
    uses_.push_back({{.name = operator_name, .doc = reason, .make_default = make_stand_in}});
    use = std::prev(uses_.end());
  }
  ++use->layers;
  set_operator(node, use->definition, 1);
}

void StandIns::provide_output(Node& node, uint64_t output) const {
  if (output >= static_cast<uint64_t>(node.output_count()) && output < most_outputs && contains(node))
    set_operator(node, node.op->definition(), output + 1);
}

bool StandIns::contains(const Node& node) const {
  return !node.is_variable() && std::ranges::any_of(uses_, [&](const Use& use) {
    return &use.definition == &node.op->definition();
  });
}

}  // namespace mx
