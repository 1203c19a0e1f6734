#include "symbol_builder.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/operator/onnx.h"
#include "mx/symbol/node_setup.h"
#include "upgrade.h"

namespace mx::onnx_file {
namespace {

// Larger tensors are always weights, since constants are saved as text.
constexpr int64_t most_constant_elements = 4096;

void make_constant(Node& node, const View& values) {
  node.attributes = {{output_name_tag(0), node.name}};
  set_operator(node, constant_operator(values));
}

// The usual case becomes MXNet's operator, whose statistics are auxiliary states that training updates.
void adopt_batch_norms(const Symbol& symbol, const Topology& topology,
                       FunctionRef<NDArray(const Node&)> weight_of) {
  const Readers readers(symbol, topology);
  const auto is_own_vector = [&](const Entry& input) {
    const NDArray weight = weight_of(*input.node);
    return !weight.is_none() && weight.dtype() == DType::float32 && weight.shape().rank() == 1 &&
           readers.of(*input.node).size() == 1;
  };
  for (const NodeRef& node : topology.nodes()) {
    if (node->inputs.size() != 5 || node->op->name() != "_onnx_BatchNormalization" ||
        node->output_count() > 1 || !std::ranges::all_of(std::span(node->inputs).subspan(1), is_own_vector))
      continue;
    auto old = node->attributes;
    if (old.emplace("training_mode", "0").first->second != "0") continue;
    std::erase_if(node->attributes, [](const auto& attribute) { return !is_tag_key(attribute.first); });
    node->attributes.insert({{"eps", old.emplace("epsilon", "1e-5").first->second},
                             {"fix_gamma", "False"},
                             {"momentum", old.emplace("momentum", "0.9").first->second}});
    parse_operator(*node, definition_in_files("BatchNorm"), node->inputs.size());
  }
}

}  // namespace

std::string SymbolBuilder::unique_name(std::string_view wanted) {
  std::string name = valid_utf8(wanted);
  std::ranges::replace(name, '\0', '?');
  while (const int earlier = name_counts_[name]++) name += text("_", earlier);
  return name;
}

NodeRef SymbolBuilder::add_node(std::string name) {
  const NodeRef node = Symbol::variable(std::move(name)).outputs[0].node;
  return facts_[node.get()].node = node;
}

Entry SymbolBuilder::input(const ValueInfo& info, size_t position) {
  const NodeRef node = add_node(unique_name(info.name));
  node->attributes[position_tag] = text(position);
  if (!info.is_tensor) {
    stand_ins_.replace(*node, text(onnx_prefix, "Input"), "libmx lacks sequences, maps and optional values");
  } else if (dtype_from_onnx(info.dtype) == DType::unknown) {
    stand_ins_.replace(*node, text(onnx_prefix, "Input"),
                       text("libmx lacks the dtype ", onnx_dtype_name(info.dtype)));
  } else {
    tag_type(*node, {info.shape, dtype_from_onnx(info.dtype)});
  }
  return {node};
}

Entry SymbolBuilder::body_input(std::string_view name, size_t position, const Entry& outer) {
  const NodeRef node = add_node(unique_name(name));
  node->attributes[position_tag] = text(position);
  if (outer.node) facts_[node.get()] = {node, facts_[outer.node.get()].is_static, false, {}, outer.node};
  return {node};
}

Entry SymbolBuilder::tensor(const Tensor& source, std::string_view name, bool is_literal) {
  const NodeRef node = add_node(unique_name(name));
  if (dtype_from_onnx(source.dtype) == DType::unknown) {
    stand_ins_.replace(*node, text(onnx_prefix, "Tensor"),
                       text("libmx lacks the dtype ", onnx_dtype_name(source.dtype)));
    return {node};
  }
  Facts& facts = facts_[node.get()];
  facts.array = at_place([&] { return "tensor " + node->name; }, [&] { return file_.read(source); });
  const int64_t count = facts.array.shape().elements();
  facts.is_static = count <= most_constant_elements;
  // Some exporters write all weights as nodes, and a layer with one output has a bias of one number.
  const bool is_number = count == 0 || (count == 1 && (is_literal || source.shape.empty()));
  if (is_number || (facts.is_static && !is_floating(facts.array.dtype()))) {
    have_inferred(node);
    return {node};
  }
  tag_type(*node, facts.array.type());
  node->attributes[weight_tag] = "1";
  return {node};
}

Entry SymbolBuilder::constant(const View& values, std::string_view name) {
  const NodeRef node = add_node(unique_name(name));
  make_constant(*node, values);
  facts_[node.get()] = {node, true, true};
  return {node};
}

Entry SymbolBuilder::constant(const std::string& value, std::string_view name) {
  const std::vector<std::string_view> items = split_tuple(value);
  const Shape shape = value.starts_with('(') ? Shape{std::ssize(items)} : Shape();
  require(std::ssize(items) == shape.elements(), "'", value, "' is no number");
  if (value.find_first_of(".en") == std::string::npos)
    return constant(view_of(parse_dims(value).data(), shape), name);
  std::vector<float> reals;
  for (const std::string_view item : items) reals.push_back(static_cast<float>(parse_real(item)));
  return constant(view_of(reals.data(), shape), name);
}

bool SymbolBuilder::is_empty(const Entry& value) const {
  const NDArray& array = facts_.at(value.node.get()).array;
  return !array.is_none() && array.shape().elements() == 0;
}

void SymbolBuilder::have_inferred(const NodeRef& value) {
  for (std::vector<NodeRef> pending = {value}; !pending.empty();) {
    const NodeRef node = pending.back();
    pending.pop_back();
    Facts& facts = facts_[node.get()];
    if (std::exchange(facts.is_inferred, true)) continue;
    if (!facts.array.is_none()) {
      make_constant(*node, facts.array.view());
    } else if (facts.outer) {
      node->attributes[inferred_tag] = "1";
      pending.push_back(facts.outer);
    } else {
      node->attributes["evaluation"] = "inferred";
      parse_operator(*node, node->op->definition(), node->inputs.size());
      if (onnx_signature(node->op->definition())->reads_only_sizes) continue;
      for (const Entry& input : node->inputs) pending.push_back(input.node);
    }
  }
}

void SymbolBuilder::finish(const NodeRef& node, std::string_view op, const Dims& positions, size_t outputs,
                           Subgraphs bodies) {
  facts_[node.get()].node = node;
  const auto is_static = [&](const Entry& input) { return facts_[input.node.get()].is_static; };
  const std::string name = text(onnx_prefix, op);
  try {
    const Definition& definition = definition_in_files(name);
    require(bodies.size() == definition.subgraph_names.size(), "libmx lacks it in this opset");
    const OnnxSignature* const use = onnx_signature(definition);
    // Knowing its condition, inference need not look at the branch that is not taken.
    if (op == "If" && is_static(node->inputs[0])) have_inferred(node->inputs[0].node);
    if (use == nullptr) return parse_operator(*node, definition, node->inputs.size(), std::move(bodies));

    std::vector<Entry> read;
    for (size_t input = 0; input < positions.size(); ++input) {
      if (use->reads_input(positions[input])) read.push_back(node->inputs[input]);
    }
    const bool is_on_host = use->reads_results || !std::ranges::all_of(read, is_static);
    if (is_on_host) node->attributes["evaluation"] = "on_host";
    node->attributes["inputs"] = text(positions);
    parse_operator(*node, definition, node->inputs.size());
    facts_[node.get()].is_static = use->reads_only_sizes || (!is_on_host && !use->is_random &&
                                                             std::ranges::all_of(node->inputs, is_static));
    if (use->reads_only_sizes) have_inferred(node);
    for (const Entry& input : is_on_host ? std::vector<Entry>() : read) have_inferred(input.node);
  } catch (const Error& error) {
    // Without the node's name, so that nodes with one reason are reported together.
    const std::string_view message = error.what();
    const std::string place = place_of(node->name, name) + ": ";
    stand_ins_.replace(*node, name,
                       std::string(message.substr(message.starts_with(place) ? place.size() : 0)));
    stand_ins_.provide_output(*node, outputs - 1);
    require(std::cmp_equal(node->output_count(), outputs), message);
  }
}

OnnxModel SymbolBuilder::take_model(Symbol symbol) const {
  const auto weight_of = [&](const Node& node) {
    return node.is_variable() ? facts_.at(&node).array : NDArray();
  };
  const Topology topology(symbol);
  adopt_batch_norms(symbol, topology, weight_of);
  OnnxModel model{std::move(symbol)};
  for (const NodeRef& variable : topology.variables(InputKind::all)) {
    if (weight_of(*variable).is_none()) continue;
    model.parameters.names.push_back(variable->name);
    model.parameters.arrays.push_back(weight_of(*variable));
  }
  return model;
}

}  // namespace mx::onnx_file
