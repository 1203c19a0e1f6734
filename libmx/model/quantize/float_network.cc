#include "float_network.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/ndarray/invoke.h"
#include "mx/symbol/node_setup.h"

namespace mx::quantizer {
namespace {

// Smaller tables are not worth a rounding.
constexpr int64_t least_table_elements = 1 << 14;

int64_t onnx_integer(const Node& node, const char* key) {
  return node.op->setting(key).empty() ? 0 : parse_integer(node.op->setting(key));
}

NDArray eager(const char* op, std::initializer_list<NDArray> inputs, Attributes attributes = {}) {
  return invoke(op, inputs, std::move(attributes));
}

}  // namespace

Part part_of(const Node& node) {
  static const auto* const parts = [] {
    auto* const table = new std::map<std::string, Part>;
    const auto add = [&](Part part, std::initializer_list<const char*> names) {
      for (const char* name : names) table->emplace(name, part);
    };
    add(Part::convolution, {"Convolution", "Convolution_v1", "_onnx_Conv"});
    add(Part::dense, {"FullyConnected", "_onnx_Gemm", "_onnx_MatMul"});
    add(Part::lookup, {"Embedding", "_onnx_Gather"});
    add(Part::activation, {"relu", "clip", "_onnx_Relu", "_onnx_Clip"});
    add(Part::selection, {"Concat", "Dropout", "Flatten", "_onnx_Concat", "_onnx_Flatten", "_onnx_MaxPool"});
    add(Part::average, {"_onnx_AveragePool", "_onnx_GlobalAveragePool"});
    add(Part::sum, {"elemwise_add", "broadcast_add", "_npi_add", "_onnx_Add"});
    add(Part::softmax, {"softmax", "SoftmaxActivation", "SoftmaxOutput", "_onnx_Softmax"});
    add(Part::ranking, {"argmax", "argsort", "sort", "topk", "_contrib_box_nms", "_contrib_MultiBoxDetection",
                        "_contrib_MultiProposal", "_contrib_Proposal", "_npi_argmax", "_onnx_ArgMax",
                        "_onnx_NonMaxSuppression", "_onnx_NonZero", "_onnx_TopK"});
    return table;
  }();
  if (node.is_variable()) return Part::other;
  const std::string& name = node.op->name();
  if (name == "Activation") return node.op->setting("act_type") == "relu" ? Part::activation : Part::other;
  if (name.starts_with("Pooling")) {
    const std::string& kind = node.op->setting("pool_type");
    return kind == "max" ? Part::selection : kind == "avg" ? Part::average : Part::other;
  }
  return parts->contains(name) ? parts->at(name) : Part::other;
}

FloatNetwork::FloatNetwork(const Model& model)
    : symbol(model.symbol().deep_copy()),
      weights_(Checkpoint(model.parameters()).arrays),
      inputs_(model.inputs()) {
  survey();
  for (const NodeRef& node : topology_->nodes()) names_.insert(node->name);
  expose_weights();
  survey();
  std::set<const Node*> folded;
  for (const NodeRef& node : topology_->nodes()) {
    if (!node->is_variable() && node->op->name().starts_with("BatchNorm") && fold(*node))
      folded.insert(node.get());
  }
  symbol = bypass(symbol, [&](const Node& node) { return folded.contains(&node); });
  survey();
  for (const NodeRef& node : topology_->nodes()) {
    if (const std::optional<Layer> layer = layer_at(node)) layers.push_back(*layer);
  }
}

// Exporters put these between a weight and its layer.
void FloatNetwork::expose_weights() {
  std::map<const Node*, Entry> exposed;
  for (const NodeRef& node : topology_->nodes()) {
    for (Entry& input : node->inputs) {
      if (exposed.contains(input.node.get())) input = exposed.at(input.node.get());
    }
    const NDArray array = node->inputs.size() == 1 ? weight(node->inputs[0]) : NDArray();
    if (array.is_none()) continue;
    if (node->op->name() == "_onnx_Identity") exposed[node.get()] = node->inputs[0];
    if (node->op->name() == "_onnx_Transpose" && array.shape().rank() == 2 &&
        (node->op->setting("perm").empty() || parse_dims(node->op->setting("perm")) == Dims{1, 0}))
      exposed[node.get()] = add_weight(node->inputs[0].name() + "_transposed", eager("transpose", {array}));
  }
}

void FloatNetwork::survey() {
  topology_.emplace(symbol);
  readers_.emplace(symbol, *topology_);
}

NDArray FloatNetwork::weight(const Entry& value) const {
  const auto found = value.node->is_variable() ? weights_.find(value.node->name) : weights_.end();
  const bool is_usable = found != weights_.end() && found->second.dtype() == DType::float32 &&
                         !found->second.is_sparse() && found->second.shape().elements() > 0;
  return is_usable ? found->second : NDArray();
}

Entry FloatNetwork::add_weight(const std::string& wanted_name, const NDArray& array) {
  std::string name = wanted_name;
  for (int number = 1; !names_.insert(name).second; ++number) name = text(wanted_name, number);
  weights_[name] = array;
  const Entry variable = Symbol::variable(name).outputs[0];
  tag_type(*variable.node, array.type());
  variable.node->attributes[weight_tag] = "1";
  return variable;
}

std::optional<Layer> FloatNetwork::layer_at(const NodeRef& node) const {
  const Part part = part_of(*node);
  if ((part != Part::convolution && part != Part::dense && part != Part::lookup) || node->inputs.size() < 2)
    return std::nullopt;
  const std::string& name = node->op->name();
  const size_t input = name == "_onnx_Gather" ? 0 : 1;
  const NDArray array = weight(node->inputs[input]);
  if (array.is_none() || (array.shape().rank() == 2) == (part == Part::convolution) ||
      array.shape().rank() < 2)
    return std::nullopt;
  if (name == "_onnx_Gemm") {
    const bool scales_bias = !node->op->setting("beta").empty() && parse_real(node->op->setting("beta")) != 1;
    if (scales_bias || onnx_integer(*node, "transA") != 0) return std::nullopt;
  }
  if (part != Part::lookup) {
    const bool has_columns =
        name == "_onnx_MatMul" || (name == "_onnx_Gemm" && onnx_integer(*node, "transB") == 0);
    return Layer{node, part, input, has_columns ? 1 : 0};
  }
  // A table that serves otherwise too would be kept twice.
  const auto looks_up = [](const Node* reader) {
    return reader != nullptr && part_of(*reader) == Part::lookup;
  };
  const bool is_worthy = array.shape().elements() >= least_table_elements &&
                         std::ranges::all_of(readers(node->inputs[input]), looks_up) &&
                         (input == 1 || onnx_integer(*node, "axis") == 0);
  return is_worthy ? std::optional(Layer{node, part, input, 1}) : std::nullopt;
}

bool FloatNetwork::fold(const Node& norm) {
  const std::string* const axis = find_attribute(norm.op->printed_settings(), "axis");
  const std::optional<Layer> layer = layer_at(norm.inputs[0].node);
  const auto is_weight = [&](const Entry& input) { return !weight(input).is_none(); };
  if (!layer || layer->part != Part::convolution || (axis != nullptr && *axis != "1") ||
      norm.op->visible_outputs() > 1 || readers(norm.inputs[0]).size() > 1 ||
      std::ranges::count(readers_->of(norm), nullptr) > 0 ||
      !std::ranges::all_of(std::span(norm.inputs).subspan(1), is_weight) ||
      !std::ranges::all_of(std::span(layer->node->inputs).subspan(1), is_weight))
    return false;
  Node& convolution = *layer->node;
  const bool is_onnx = convolution.op->name() == "_onnx_Conv";
  if (!is_onnx && convolution.op->setting("layout").ends_with('C')) return false;

  const NDArray filters = weight(convolution.inputs[1]);
  const int64_t count = filters.shape()[0];
  const auto vector_at = [&](const Node& node, int input) {
    const NDArray array = weight(node.inputs[input]);
    require(array.shape().elements() == count, node.inputs[input].name(), " has shape ", array.shape(),
            ", but ", convolution.name, " has ", count, " filters");
    return array.reshaped({count});
  };
  NDArray scale =
      eager("rsqrt", {eager("_plus_scalar", {vector_at(norm, 4)}, {{"scalar", norm.op->setting("eps")}})});
  if (!parse_bool(norm.op->setting("fix_gamma"))) scale = eager("elemwise_mul", {scale, vector_at(norm, 1)});
  const NDArray centred = convolution.inputs.size() > 2
                              ? eager("elemwise_sub", {vector_at(convolution, 2), vector_at(norm, 3)})
                              : eager("negative", {vector_at(norm, 3)});
  const NDArray bias = eager("elemwise_add", {eager("elemwise_mul", {centred, scale}), vector_at(norm, 2)});
  const Shape by_filter = Shape(Dims(filters.shape().rank(), 1)).with(0, count);
  convolution.inputs = {convolution.inputs[0],
                        add_weight(convolution.name + "_folded_weight",
                                   eager("broadcast_mul", {filters, scale.reshaped(by_filter)})),
                        add_weight(convolution.name + "_folded_bias", bias)};
  convolution.attributes[is_onnx ? "inputs" : "no_bias"] = is_onnx ? "(0, 1, 2)" : "False";
  parse_operator(convolution, convolution.op->definition(), 3);
  return true;
}

std::vector<Entry> FloatNetwork::probes() const {
  std::set<const Node*> after_layers;
  std::set<const Node*> after_rankings;
  std::vector<Entry> found;
  const auto probe = [&](Entry value) {
    if (!after_layers.contains(value.node.get()) || after_rankings.contains(value.node.get())) return;
    if (part_of(*value.node) == Part::softmax) value = Entry(value.node->inputs[0]);
    const auto is_same = [&](const Entry& other) {
      return topology_->entry(other) == topology_->entry(value);
    };
    if (std::ranges::none_of(found, is_same)) found.push_back(value);
  };
  for (const Layer& layer : layers) after_layers.insert(layer.node.get());
  for (const NodeRef& node : topology_->nodes()) {
    for (const Entry& input : node->inputs) {
      if (!after_layers.contains(input.node.get())) continue;
      after_layers.insert(node.get());
      if (part_of(*node) == Part::ranking) probe(input);
      if (part_of(*node) == Part::ranking || after_rankings.contains(input.node.get()))
        after_rankings.insert(node.get());
    }
  }
  std::ranges::for_each(symbol.outputs, probe);
  return found;
}

}  // namespace mx::quantizer
