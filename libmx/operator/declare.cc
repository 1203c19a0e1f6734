#include "mx/operator/declare.h"

#include "mx/operator/registry.h"

namespace mx {

Declaration::Declaration(const char* name, const char* doc,
                         std::function<std::unique_ptr<Operator>()> make_default)
    : definition_(&Registry::add()) {
  definition_->name = name;
  definition_->doc = doc;
  definition_->make_default = std::move(make_default);
  inputs({"data"});
}

Declaration::Declaration(const char* name, const char* doc, std::unique_ptr<const Prototype> prototype)
    : Declaration(name, doc, [kept = std::shared_ptr(std::move(prototype))] { return kept->copy(); }) {}

Declaration& Declaration::aliases(std::initializer_list<const char*> names) {
  definition_->aliases.insert(definition_->aliases.end(), names.begin(), names.end());
  return *this;
}

Declaration& Declaration::inputs(std::initializer_list<const char*> names) {
  definition_->fixed_ports = Ports();
  for (const char* name : names) definition_->fixed_ports.input(name);
  definition_->fixed_ports.resolve();
  return *this;
}

Declaration& Declaration::counted_by(const char* attribute) {
  definition_->count_attribute = attribute;
  return *this;
}

Declaration& Declaration::subgraphs(std::initializer_list<const char*> names) {
  definition_->subgraph_names.assign(names.begin(), names.end());
  return *this;
}

Declaration& Declaration::reads_values() {
  definition_->traits.reads_values = true;
  return *this;
}

Declaration& Declaration::view() {
  definition_->traits.is_view = true;
  return in_place();
}

Declaration& Declaration::elementwise() {
  definition_->traits.is_elementwise = true;
  definition_->traits.in_place_inputs = ~0U;
  return *this;
}

Declaration& Declaration::commutative() {
  definition_->traits.is_commutative = true;
  return *this;
}

Declaration& Declaration::general_form(const char* name) {
  definition_->general_form = name;
  return *this;
}

Declaration& Declaration::in_place(std::initializer_list<int> inputs) {
  for (const int input : inputs) definition_->traits.in_place_inputs |= 1U << input;
  return *this;
}

Declaration& Declaration::random() {
  definition_->traits.is_random = true;
  return *this;
}

Declaration& Declaration::heavy() {
  definition_->traits.is_heavy = true;
  return *this;
}

Declaration& Declaration::loss_head() {
  definition_->traits.is_loss_head = true;
  return *this;
}

Declaration& Declaration::zero_gradient() {
  definition_->traits.has_zero_gradient = true;
  return *this;
}

Declaration& Declaration::concatenation() {
  definition_->traits.is_concatenation = true;
  return *this;
}

Declaration& Declaration::takes_channel_ranges() {
  definition_->traits.takes_channel_ranges = true;
  return *this;
}

Declaration& Declaration::cheap_to_repeat() {
  definition_->traits.is_cheap_to_repeat = true;
  return *this;
}

Declaration& Declaration::yields(Yield values) {
  definition_->traits.yields = values;
  return *this;
}

Declaration& Declaration::epilogue(EpilogueRole role) {
  definition_->traits.epilogue = role;
  return *this;
}

}  // namespace mx
