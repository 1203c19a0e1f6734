#include "mx/model/summary.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "model_types.h"
#include "mx/common/error.h"
#include "mx/compiler/lower.h"
#include "mx/formats/stand_ins.h"
#include "mx/operator/onnx.h"

namespace mx {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string shown_name(const std::string& op) {
  return op.starts_with(onnx_prefix) ? op.substr(onnx_prefix.size()) : op;
}

template <class T>
OrderedJson or_null(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

OrderedJson describe(const std::string& name, const TensorType& type) {
  OrderedJson shape = type.shape.has_rank() ? OrderedJson::array() : OrderedJson();
  for (const int64_t size : type.shape)
    shape.push_back(size == unknown_size ? OrderedJson() : OrderedJson(size));
  return {{"name", name},
          {"shape", shape},
          {"dtype", type.dtype == DType::unknown ? OrderedJson() : OrderedJson(text(type.dtype))}};
}

// From the kernels that the layer comes down to, so that expansions need not declare anything.
std::optional<double> multiply_adds_of(const Node& node, const TypeInference& types) {
  Graph graph(false);
  Values operands;
  for (const Entry& input : node.inputs) {
    if (!types.type(input).is_known()) return std::nullopt;
    operands.push_back(graph.add_input(types.type(input)));
  }
  try {
    lower(graph, node, types, operands);
    return multiply_adds(graph);
  } catch (const Error&) {
    return std::nullopt;  // its steps depend on values
  }
}

class Summarizer {
 public:
  Summarizer(std::string_view json, const ModelFacts& facts)
      : file_(salvage_symbol(json, stand_ins_)),
        model_(infer_model_types(file_.symbol, facts)),
        is_counted_(topology().nodes().size()) {}

  OrderedJson summarize() {
    OrderedJson nodes = OrderedJson::array();
    for (const NodeRef& node : topology().nodes())
      nodes.push_back(node->is_variable() ? describe_variable(*node) : describe_layer(node));
    OrderedJson missing = OrderedJson::array();
    for (const auto& [definition, layers] : stand_ins_.uses())
      missing.push_back(
          {{"operator", shown_name(definition.name)}, {"reason", definition.doc}, {"layers", layers}});
    return {{"mxnet_version", or_null(file_.version)},
            {"nodes", nodes},
            {"outputs", edges(file_.symbol.outputs)},
            {"missing_operators", missing},
            {"problem", or_null(model_.problem)}};
  }

 private:
  const Topology& topology() const { return model_.types.topology(); }

  OrderedJson edges(const std::vector<Entry>& entries) const {
    OrderedJson pairs = OrderedJson::array();
    for (const Entry& entry : entries) pairs.push_back({topology().index(*entry.node), entry.output});
    return pairs;
  }

  OrderedJson describe_variable(const Node& node) const {
    return {{"name", node.name},
            {"role", name_of(model_.roles[topology().index(node)])},
            {"takes_any_dtype", model_.takes_any_dtype.contains(&node)},
            {"outputs", OrderedJson::array({describe(node.name, model_.types.type(node))})}};
  }

  OrderedJson describe_layer(const NodeRef& node) {
    OrderedJson outputs = OrderedJson::array();
    for (int output = 0; output < node->output_count(); ++output) {
      outputs.push_back(describe(Entry{node, output}.name(), model_.types.type(*node, output)));
      outputs.back()["is_hidden"] = node->op->outputs()[output].is_hidden;
    }
    const bool is_missing = stand_ins_.contains(*node);
    return {{"name", node->name},
            {"role", node->op->name() == "_internal_constant" ? "constant" : "layer"},
            {"operator", shown_name(node->op->name())},
            {"is_missing", is_missing},
            {"attributes", node->attributes},
            {"inputs", edges(node->inputs)},
            {"outputs", outputs},
            {"parameters", or_null(take_parameters(*node))},
            {"multiply_adds", is_missing ? OrderedJson() : or_null(multiply_adds_of(*node, model_.types))}};
  }

  // A shared parameter counts for the first layer that reads it, so that the layers add up to the total.
  std::optional<double> take_parameters(const Node& layer) {
    double total = 0;
    bool is_known = true;
    for (const Entry& input : layer.inputs) {
      const int index = topology().index(*input.node);
      if (!input.node->is_variable() || model_.roles[index] != Role::parameter || is_counted_[index])
        continue;
      is_counted_[index] = true;
      const Shape& shape = model_.types.type(input).shape;
      is_known = is_known && shape.is_known();
      total += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
    }
    return is_known ? std::optional(total) : std::nullopt;
  }

  StandIns stand_ins_;
  SalvagedSymbol file_;
  ModelTypes model_;
  std::vector<bool> is_counted_;
};

}  // namespace

std::string summarize_symbol(std::string_view json, const ModelFacts& facts) {
  return Summarizer(json, facts).summarize().dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace mx
