#include "mx/operator/declare.h"

#include "mx/graph/registry.h"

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

Declaration& Declaration::general_form(const char* name) {
  definition_->general_form = name;
  return *this;
}

Declaration& Declaration::in_place(std::initializer_list<int> inputs) {
  for (const int input : inputs) definition_->traits.in_place_inputs |= 1U << input;
  return *this;
}

}  // namespace mx
