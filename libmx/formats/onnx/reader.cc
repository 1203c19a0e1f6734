#include <deque>
#include <ranges>

#include "linear_operators.h"
#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/common/interrupt.h"
#include "mx/operator/onnx.h"
#include "old_opsets.h"
#include "symbol_builder.h"

namespace mx {
namespace onnx_file {
namespace {

constexpr int64_t oldest_opset = 7;
constexpr int64_t newest_opset = 29;
// Functions that each call the next twice would make any number of nodes.
constexpr size_t most_bytes_from_functions = size_t{256} << 20;

// Roughly, in a symbol.
size_t bytes_of(const NodeMessage& node, size_t prefix) {
  size_t bytes =
      512 + prefix + node.name.size() + node.op.size() + node.domain.size() + (64 * node.inputs.size());
  for (const std::string_view output : node.outputs) bytes += 64 + prefix + output.size();
  for (const auto& [key, value] : node.attributes) bytes += 64 + key.size() + value.text.size();
  return bytes;
}

// Without its nodes.
size_t bytes_of(const GraphMessage& graph, size_t prefix) {
  size_t bytes = 0;
  for (const ValueInfo& input : graph.inputs) bytes += 512 + input.name.size();
  for (const ValueInfo& output : graph.outputs) bytes += 512 + prefix + output.name.size();
  for (const auto& tensor : graph.initializers) bytes += 64 + tensor->name.size();
  return bytes;
}

/// The inputs of a node with bodies, to which those add what they use from outside. Null for the model's
/// graph.
struct Frame {
  Frame* outer;
  std::vector<Entry>& inputs;
  std::map<std::pair<const Node*, int>, Entry> captured;
};

struct Named {
  Entry value;
  Frame* frame;
};

/// Where the nodes of one graph, or of one call of a function, are read.
struct Scope {
  const Scope* outer;  ///< A function sees no names from outside.
  Frame* frame;
  int64_t opset;
  int depth;
  std::string prefix;
  const AttributeMessages* arguments;
  std::unordered_map<std::string_view, Named> values;
};

class Reader {
 public:
  Reader(ModelFile& file, StandIns& stand_ins)
      : model_(parse_model(file.bytes())), builder_(file, stand_ins) {
    for (const FunctionMessage& function : model_.functions) functions_[key_of(function.call)] = &function;
  }

  OnnxModel read() {
    const GraphMessage& graph = *model_.graph;
    Scope scope{nullptr, nullptr, model_.opset, 0};
    add_initializers(graph, scope);
    std::vector<NodeRef> inputs;
    for (const ValueInfo& info : graph.inputs) {
      if (scope.values.contains(info.name)) continue;  // old files list their weights as inputs
      inputs.push_back((scope.values[info.name] = {builder_.input(info, inputs.size())}).value.node);
    }
    const Symbol symbol = read_nodes_and_outputs(graph, scope);
    require(!symbol.outputs.empty(), "the graph has no outputs");
    // The model must take even the inputs that nothing reads.
    const Topology topology(symbol);
    std::ranges::copy_if(inputs, std::back_inserter(symbol.outputs.back().node->control_dependencies),
                         [&](const NodeRef& input) { return !topology.contains(*input); });
    return builder_.take_model(symbol);
  }

 private:
  using FunctionKey = std::array<std::string_view, 3>;
  static FunctionKey key_of(const NodeMessage& node) { return {node.domain, node.op, node.overload}; }

  // Weights belong to the model's graph, wherever they are written.
  Named tensor(const Tensor& source, std::string_view name, bool is_literal) {
    Entry& value = tensors_[&source];
    if (!value.node) value = builder_.tensor(source, name, is_literal);
    return {value, nullptr};
  }

  void add_initializers(const GraphMessage& graph, Scope& scope) {
    for (const auto& source : graph.initializers)
      scope.values[source->name] = tensor(*source, source->name, false);
  }

  Entry bring_into(Frame* frame, const Named& named) {
    if (frame == named.frame) return named.value;
    const Entry outer = bring_into(frame->outer, named);
    Entry& inner = frame->captured[{outer.node.get(), outer.output}];
    if (!inner.node) {
      inner = builder_.body_input(outer.name(), frame->inputs.size(), outer);
      frame->inputs.push_back(outer);
    }
    return inner;
  }

  Entry find(const Scope& scope, std::string_view name) {
    for (const Scope* level = &scope; level != nullptr; level = level->outer) {
      const auto found = level->values.find(name);
      if (found == level->values.end()) continue;
      require(found->second.value.node != nullptr, "it uses '", valid_utf8(name),
              "', which the call leaves out");
      return bring_into(scope.frame, found->second);
    }
    fail("it uses '", valid_utf8(name), "', which nothing before it makes");
  }

  Symbol read_nodes_and_outputs(const GraphMessage& graph, Scope& scope) {
    for (const NodeMessage& node : graph.nodes) read_node(node, scope);
    Symbol symbol;
    for (const ValueInfo& output : graph.outputs) {
      const std::string_view name = output.name;
      Entry value = at_place([] { return "an output"; }, [&] { return find(scope, name); });
      if (value.node->inputs.empty() || (scope.frame == nullptr && value.name() != name)) {
        const NodeRef copy = new_node(text(name, "_copy"), {value}, scope);
        copy->attributes[output_name_tag(0)] = valid_utf8(name);
        builder_.finish(copy, "Identity", {0}, 1);
        value = {copy};
      }
      if (output.shape.has_rank()) value.node->attributes[rank_tag(value.output)] = text(output.shape.rank());
      symbol.outputs.push_back(value);
    }
    return symbol;
  }

  NodeRef new_node(std::string_view name, std::vector<Entry> inputs, const Scope& scope) {
    const auto node = std::make_shared<Node>();
    node->name = builder_.unique_name(text(scope.prefix, name));
    node->inputs = std::move(inputs);
    node->attributes["opset"] = text(scope.opset);
    return node;
  }

  void charge(size_t bytes, const Scope& scope) {
    if (scope.arguments != nullptr) bytes_from_functions_ += bytes;
    require(bytes_from_functions_ <= most_bytes_from_functions, "its functions come to more than ",
            most_bytes_from_functions >> 20, " MiB of nodes");
  }

  void read_node(NodeMessage node, Scope& scope) {
    check_for_interrupt();
    resolve_references(node.attributes, scope);
    charge(bytes_of(node, scope.prefix.size()), scope);
    const std::string name = node.name.empty() ? text(node.op, unnamed_nodes_++) : text(node.name);
    at_place([&] { return place_of(valid_utf8(name), valid_utf8(node.op)); },
             [&] {
               while (!node.outputs.empty() && node.outputs.back().empty()) node.outputs.pop_back();
               require(!node.outputs.empty(), "it has no outputs");
               if (const auto function = functions_.find(key_of(node)); function != functions_.end())
                 return read_call(node, name, *function->second, scope);
               const auto new_name = [&](std::string_view role) -> std::string_view {
                 return made_names_.emplace_back(text(name, "/", role, made_names_.size()));
               };
               if (const auto parts = spell_out_linear(node, new_name); !parts.empty()) {
                 for (const NodeMessage& part : parts) read_node(part, scope);
                 return;
               }
               require(!node.domain.empty() || (scope.opset >= oldest_opset && scope.opset <= newest_opset),
                       "it is of opset ", scope.opset, ", but libmx reads opsets ", oldest_opset, " to ",
                       newest_opset);
               node.op == "Constant" ? read_constant(node, scope) : read_operator(node, name, scope);
             });
  }

  static void resolve_references(AttributeMessages& attributes, const Scope& scope) {
    for (auto entry = attributes.begin(); entry != attributes.end();) {
      const std::string_view reference = entry->second.reference;
      const bool is_given =
          !reference.empty() && scope.arguments != nullptr && scope.arguments->contains(reference);
      if (is_given) entry->second = scope.arguments->at(reference);
      entry = is_given || reference.empty() ? std::next(entry) : attributes.erase(entry);
    }
  }

  static int deeper(const Scope& scope) {
    require(scope.depth < deepest_nesting, "graphs and functions are nested more than ", deepest_nesting,
            " deep");
    return scope.depth + 1;
  }

  void read_call(NodeMessage& call, const std::string& name, const FunctionMessage& function, Scope& scope) {
    const NodeMessage& formal = function.call;
    require(call.inputs.size() <= formal.inputs.size() && call.outputs.size() <= formal.outputs.size(),
            "it has more inputs or outputs than its function");
    call.attributes.insert(formal.attributes.begin(), formal.attributes.end());
    Scope inner{nullptr,
                scope.frame,
                function.opset == 0 ? scope.opset : function.opset,
                deeper(scope),
                text(scope.prefix, name, "/"),
                &call.attributes};
    charge(bytes_of(formal, 0), inner);
    call.inputs.resize(formal.inputs.size());
    for (size_t index = 0; index < formal.inputs.size(); ++index) {
      const bool is_given = !is_left_out(scope, call.inputs[index]);
      inner.values[formal.inputs[index]] = {is_given ? find(scope, call.inputs[index]) : Entry(),
                                            scope.frame};
    }
    for (const NodeMessage& node : function.nodes) read_node(node, inner);
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      require(!is_left_out(inner, formal.outputs[index]), "its function has no output ", index);
      scope.values[call.outputs[index]] = {find(inner, formal.outputs[index]), scope.frame};
    }
  }

  // A function's input that the caller leaves out is left out wherever it is passed on.
  static bool is_left_out(const Scope& scope, std::string_view name) {
    const auto found = scope.values.find(name);
    if (name.empty() || found != scope.values.end()) return name.empty() || !found->second.value.node;
    return scope.outer != nullptr && is_left_out(*scope.outer, name);
  }

  void read_constant(const NodeMessage& node, Scope& scope) {
    require(node.attributes.size() == 1, "it must have one attribute");
    const auto& [key, value] = *node.attributes.begin();
    const std::string name = text(scope.prefix, node.outputs[0]);
    static const Tensor words{.dtype = 8};
    require(key != "sparse_value", "libmx lacks sparse tensors");
    const Tensor* const source = key.starts_with("value_string") ? &words : value.tensor.get();
    scope.values[node.outputs[0]] = source != nullptr
                                        ? tensor(*source, name, true)
                                        : Named{builder_.constant(value.text, name), scope.frame};
  }

  std::shared_ptr<const Symbol> read_body(const NodeMessage& message, const char* attribute, Node& owner,
                                          const Scope& scope) {
    const auto found = message.attributes.find(attribute);
    require(found != message.attributes.end() && found->second.graph, "the attribute ", attribute,
            " is missing");
    const GraphMessage& graph = *found->second.graph;
    Frame frame{scope.frame, owner.inputs};
    Scope inner{&scope, &frame, scope.opset, deeper(scope), scope.prefix, scope.arguments};
    charge(bytes_of(graph, scope.prefix.size()), scope);
    add_initializers(graph, inner);
    const size_t count = message.op == "If" ? 0 : message.inputs.size();
    require(graph.inputs.size() >= count, attribute, " has ", graph.inputs.size(), " inputs, but must have ",
            count);
    for (size_t index = 0; index < count; ++index)
      inner.values[graph.inputs[index].name] = {builder_.body_input(graph.inputs[index].name, index), &frame};
    return std::make_shared<const Symbol>(read_nodes_and_outputs(graph, inner));
  }

  /// By position, with empty entries for those that are left out.
  std::vector<Entry> read_inputs(NodeMessage& message, const std::string& name, const Scope& scope) {
    const MovedAttributes moved =
        message.domain.empty() ? upgrade_node(message, scope.opset) : MovedAttributes();
    std::vector<Entry> inputs;
    for (const std::string_view input : message.inputs)
      inputs.push_back(is_left_out(scope, input) ? Entry() : find(scope, input));
    const auto put = [&](size_t position, const Entry& value) {
      inputs.resize(std::max(inputs.size(), position + 1));
      inputs[position] = value;
    };
    for (const auto& [position, value] : moved)
      put(position, builder_.constant(value, text(name, "_input", position)));
    if (message.op == "Resize") {  // opset 11 has empty tensors for the inputs that are left out
      for (Entry& input : inputs | std::views::drop(1))
        input = input.node && builder_.is_empty(input) ? Entry() : input;
    } else if (message.op == "Loop" && inputs.size() >= 2) {
      bool goes_on = true;
      if (!inputs[0].node)
        put(0, builder_.constant(text(std::numeric_limits<int64_t>::max()), name + "_limit"));
      if (!inputs[1].node) put(1, builder_.constant(View{&goes_on, {}, DType::boolean}, name + "_condition"));
    } else if (message.op == "ConstantOfShape") {
      const auto value = message.attributes.extract("value");
      const bool has_value = value && value.mapped().tensor;
      Tensor number = has_value ? *value.mapped().tensor : Tensor();
      number.shape = {};
      inputs.insert(inputs.begin(), has_value ? builder_.tensor(number, name + "_value", true)
                                              : builder_.constant("0.0", name + "_value"));
      message.op = "Expand";
    }
    return inputs;
  }

  void read_operator(NodeMessage& message, const std::string& name, Scope& scope) {
    const NodeRef node = new_node(name, {}, scope);
    const std::vector<Entry> inputs = read_inputs(message, node->name, scope);
    Dims positions;
    for (int64_t position = 0; position < std::ssize(inputs); ++position) {
      if (!inputs[position].node) continue;
      node->inputs.push_back(inputs[position]);
      positions.push_back(position);
    }
    const std::string op = message.domain.empty() ? text(message.op) : text(message.domain, ".", message.op);
    Subgraphs bodies;
    if (op == "If" || op == "Loop" || (op == "Scan" && scope.opset > 8)) {
      require(positions.size() == inputs.size() && !inputs.empty(), "an input is missing");
      node->attributes["arguments"] = text(inputs.size());
      for (const char* body : op == "If" ? std::vector{"then_branch", "else_branch"} : std::vector{"body"})
        bodies.push_back(read_body(message, body, *node, scope));
    }
    for (const auto& [key, attribute] : message.attributes) {
      if (!attribute.graph && !is_tag_key(key)) node->attributes.emplace(valid_utf8(key), attribute.text);
    }
    node->attributes["outputs"] = text(message.outputs.size());
    node->attributes.erase("evaluation");
    builder_.finish(node, valid_utf8(op), positions, message.outputs.size(), std::move(bodies));
    for (int output = 0; output < std::ssize(message.outputs); ++output) {
      if (message.outputs[output].empty()) continue;
      node->attributes[output_name_tag(output)] = valid_utf8(text(scope.prefix, message.outputs[output]));
      scope.values[message.outputs[output]] = {{node, output}, scope.frame};
    }
  }

  ModelMessage model_;
  SymbolBuilder builder_;
  std::map<FunctionKey, const FunctionMessage*> functions_;
  std::unordered_map<const Tensor*, Entry> tensors_;
  std::deque<std::string> made_names_;
  size_t bytes_from_functions_ = 0;
  int64_t unnamed_nodes_ = 0;
};

}  // namespace
}  // namespace onnx_file

OnnxModel salvage_onnx(const std::string& path, StandIns& stand_ins) {
  return at_place([&] { return path; },
                  [&] {
                    onnx_file::ModelFile file(local_path(path));
                    const std::string_view other_content = guess_content(file.bytes().substr(0, 4096));
                    require(other_content.empty(), "it is no ONNX file, but seems to be ", other_content);
                    return onnx_file::Reader(file, stand_ins).read();
                  });
}

OnnxModel load_onnx(const std::string& path) {
  StandIns stand_ins;
  OnnxModel model = salvage_onnx(path, stand_ins);
  std::string missing;
  for (const auto& [definition, layers] : stand_ins.uses())
    missing += text("\n  ", definition.name.substr(onnx_prefix.size()), " (", layers, "x): ", definition.doc);
  require(missing.empty(), path, ": libmx cannot run it, because of:", missing);
  return model;
}

}  // namespace mx
