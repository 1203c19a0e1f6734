#include "mx/graph/operator.h"

#include "mx/common/error.h"

namespace mx {

OperatorRef Definition::create(Attributes attributes, Subgraphs subgraphs) const {
  std::unique_ptr<Operator> op = make_default();
  Fields fields;
  op->fields(fields);
  fields.parse(attributes);
  op->attributes_ = std::move(attributes);
  op->was_parsed_ = true;
  op->subgraphs_ = std::move(subgraphs);
  return adopt(std::move(op));
}

OperatorRef Definition::adopt(std::unique_ptr<Operator> op) const {
  op->definition_ = this;
  op->validate();
  op->traits_ = traits;
  op->adjust(op->traits_);
  op->ports_ = &fixed_ports;
  if (op->ports(op->own_ports_)) {
    op->own_ports_.resolve();
    op->ports_ = &op->own_ports_;
  }
  return op;
}

OperatorRef Definition::create_for(Attributes attributes, size_t input_count) const {
  if (!count_attribute.empty() && find_attribute(attributes, count_attribute) == nullptr) {
    attributes.emplace_back(count_attribute, input_count);
  }
  return at_place([&] { return name; }, [&] { return create(std::move(attributes)); });
}

std::vector<Definition::Argument> Definition::describe() const {
  const std::unique_ptr<Operator> op = make_default();
  Ports ports;
  if (!op->ports(ports)) ports = fixed_ports;
  std::vector<Argument> arguments;
  std::vector<Argument> last;
  for (const std::string& subgraph : subgraph_names) arguments.push_back({subgraph, "Symbol", "A subgraph."});
  for (const InputPort& port : ports.inputs) {
    if (!port.is_listed) continue;
    const char* type_info = port.copies < 0 ? "NDArray-or-Symbol" : "NDArray-or-Symbol[]";
    (port.is_listed_last ? last : arguments).push_back({port.name, type_info, port.doc});
  }
  Fields fields;
  op->fields(fields);
  for (const Field& field : fields.all()) {
    if (field.is_listed()) arguments.push_back({field.name(), field.type_info(), field.doc()});
  }
  arguments.insert(arguments.end(), last.begin(), last.end());
  return arguments;
}

const Attributes& Operator::printed_settings() const {
  const Attributes* kept = printed_.load();
  if (kept != nullptr) return *kept;
  Fields settings;
  const_cast<Operator*>(this)->fields(settings);  // printing only reads the members
  auto printed = std::make_unique<const Attributes>(settings.print());
  return printed_.compare_exchange_strong(kept, printed.get()) ? *printed.release() : *kept;
}

const std::string& Operator::setting(std::string_view key) const {
  const std::string* const value = find_attribute(printed_settings(), key);
  require(value != nullptr, name(), " has no attribute ", key);
  return *value;
}

size_t Operator::visible_outputs() const {
  return std::ranges::count(outputs(), false, &OutputPort::is_hidden);
}

bool Operator::mutates(size_t input, bool is_training) const {
  const Mutation mutation = inputs()[input].mutation;
  return mutation == Mutation::always || (mutation == Mutation::in_training && is_training);
}

bool Operator::mutates_any(bool is_training) const {
  for (size_t input = 0; input < inputs().size(); ++input) {
    if (mutates(input, is_training)) return true;
  }
  return false;
}

bool Operator::may_overwrite(size_t output, size_t input) const {
  if (output == 0 && input < 32 && (traits().in_place_inputs >> input & 1) != 0) return true;
  return outputs()[output].in_place_input == static_cast<int>(input);
}

void Operator::check_input_count(size_t count) const {
  require(subgraphs_.size() >= definition_->subgraph_names.size(), "it needs ",
          definition_->subgraph_names.size(), " subgraphs, which only a symbol can give it");
  if (count == inputs().size()) return;
  std::vector<std::string> names;
  for (const InputPort& port : inputs()) names.push_back(port.name);
  fail("it takes ", names.size(), names.size() == 1 ? " input (" : " inputs (", name_list(names),
       "), but got ", count);
}

PreparedKernel Operator::prepare(Types /*inputs*/) const {
  return [this](const KernelCall& call) { run(call); };
}

Values Operator::expand(const Call& /*call*/) const { fail("it has neither a kernel nor an expansion"); }

std::string operator_text(const Operator& op) {
  std::vector<std::string> settings;
  for (const Attribute& attribute : op.attributes())
    settings.push_back(text(attribute.key, "=", attribute.value));
  return settings.empty() ? op.name() : text(op.name(), settings);
}

std::string place_of(std::string_view layer, std::string_view operator_name) {
  return layer.empty() ? text(operator_name) : text(layer, " (", operator_name, ")");
}

}  // namespace mx
