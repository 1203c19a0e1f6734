#include <filesystem>

#include "mx/common/atomic_file.h"
#include "mx/common/file.h"
#include "mx/common/interrupt.h"
#include "mx/common/parse.h"
#include "mx/formats/onnx.h"
#include "mx/graph/graph.h"
#include "mx/ndarray/invoke.h"
#include "mx/operator/onnx.h"
#include "old_opsets.h"
#include "rules.h"

namespace mx {
namespace onnx_file {
namespace {

// Protobuf's limit is 2 GiB for the whole message.
constexpr size_t most_inner_bytes = size_t{2000} << 20;

int64_t integer_tag(const Node& node, const char* key, int64_t fallback) {
  return node.attributes.contains(key) ? parse_integer(node.attributes.at(key)) : fallback;
}

class SymbolWriter {
 public:
  explicit SymbolWriter(const OnnxExport& model) : model_(model) {}

  /// The GraphProto, without its initializers.
  std::string write_graph() {
    std::string graph = bytes_field(2, "main");
    for (const auto& [name, type] : model_.inputs)
      graph += bytes_field(11, value_info(writer.unique_name(name), type));
    const Topology& topology = model_.examples[0].topology();
    for (const auto& [name, type] : model_.inputs) {
      for (const NodeRef& variable : topology.variables(InputKind::all)) {
        if (variable->name == name) inputs_.push_back(variables_[name] = described({variable}, name));
      }
    }
    std::vector<std::string> names;
    for (const Entry& output : model_.symbol.outputs) names.push_back(writer.unique_name(output.name()));
    std::string outputs;
    graph += writer.nodes_of([&] {
      const WrittenList results =
          write_nodes(model_.symbol, [&](const NodeRef& variable) { return write_variable(variable); });
      require(problems_.empty(), "it cannot be written as ONNX, because of:", problems_text());
      for (size_t index = 0; index < results.size(); ++index) {
        writer.add_node("Identity", {results[index]}, {}, {names[index]});
        const Shape shape = at_place([&] { return "output " + names[index]; },
                                     [&] { return shape_of_output(model_.symbol.outputs[index]); });
        outputs += bytes_field(12, value_info(names[index], {shape, results[index].dtype}));
      }
    });
    return graph + outputs;
  }

  GraphWriter writer;
  int64_t opset = onnx_base_opset;

 private:
  // Those in bodies have no examples.
  Written described(const Entry& entry, std::string name = {}) {
    Written value{&writer, std::move(name)};
    if (!model_.examples[0].topology().contains(*entry.node)) return value;
    value.dtype = model_.examples[0].type(entry).dtype;
    for (const TypeInference& example : model_.examples) value.shapes.push_back(example.type(entry).shape);
    return value;
  }

  // Where sizes depend on data, the examples may tell less than the file that the symbol came from.
  Shape shape_of_output(const Entry& output) {
    const int64_t rank = integer_tag(*output.node, rank_tag(output.output).c_str(), -1);
    const Written value = described(output);
    return rank >= 0 && !value.shapes[0].has_rank() ? Shape::of_rank(static_cast<int>(rank))
                                                    : value.common_shape();
  }

  Written write_variable(const NodeRef& variable) {
    if (variables_.contains(variable->name)) return variables_[variable->name];
    Written value = described({variable});
    // A first state that is not an input is alike for all examples of a batch.
    const Shape shape = value.shapes[0].is_known() ? value.common_shape() : Shape();
    NDArray array = model_.weights.at(variable->name);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == unknown_size)
        array = invoke("slice_axis", {&array, 1}, {{"axis", axis}, {"begin", 0}, {"end", 1}});
    }
    value.name = writer.add_weight(writer.unique_name(variable->name), array).name;
    if (!shape.is_known()) value.name = node("Expand", {value, find_shape(value, inputs_)}).name;
    return variables_[variable->name] = value;
  }

  WrittenList write_nodes(const Symbol& symbol, FunctionRef<Written(const NodeRef&)> variable_for) {
    const Topology topology(symbol);
    WrittenList values(topology.entry_count());
    for (const NodeRef& node : topology.nodes()) {
      check_for_interrupt();
      writer.start_layer(node->name);
      WrittenList inputs;
      for (const Entry& input : node->inputs) inputs.push_back(values[topology.entry(input)]);
      WrittenList outputs;
      for (int output = 0; output < node->output_count(); ++output)
        outputs.push_back(described({node, output}));
      std::ranges::copy(
          node->is_variable() ? WrittenList{variable_for(node)} : write_node(node, inputs, outputs),
          values.begin() + topology.entry(*node));
    }
    WrittenList results;
    for (const Entry& output : symbol.outputs) results.push_back(values[topology.entry(output)]);
    return results;
  }

  WrittenList write_node(const NodeRef& node, const WrittenList& inputs, WrittenList outputs) {
    try {
      if (!node->op->name().starts_with(onnx_prefix) && node->op->name() != "_internal_constant")
        return write_layer({*node->op, inputs, outputs, inputs_});
      std::vector<std::string> names;
      for (Written& output : outputs)
        names.push_back(output.name = writer.unique_name(Entry{node, static_cast<int>(names.size())}.name()));
      if (node->op->name().starts_with(onnx_prefix)) {
        write_imported(*node, inputs, names);
      } else {
        TensorType type;
        infer_outputs(*node->op, {}, {&type, 1});
        writer.add_literal(names[0], view_of_content(type));
      }
    } catch (const Error& error) {
      ++problems_[text(node->op->name(), ": ", error.what())];
    }
    return outputs;
  }

  void write_imported(const Node& node, const WrittenList& given, const std::vector<std::string>& outputs) {
    const std::string op = node.op->name().substr(onnx_prefix.size());
    opset = std::max(opset, integer_tag(node, "opset", 0));
    Attributes attributes;
    for (const auto& [key, value] : node.attributes) {
      const auto ours = {"inputs", "outputs", "opset", "evaluation", "arguments", "num_args"};
      if (!is_tag_key(key) && std::ranges::count(ours, key) == 0) attributes.emplace_back(key, value);
    }
    WrittenList inputs(given.begin(), given.begin() + integer_tag(node, "arguments", 0));
    const Dims positions =
        node.attributes.contains("inputs") ? parse_dims(node.attributes.at("inputs")) : Dims();
    for (size_t input = 0; input < positions.size(); ++input) {
      inputs.resize(std::max<size_t>(inputs.size(), positions[input] + 1));
      inputs[positions[input]] = given[input];
    }
    const Written renewed = write_with_old_meaning(op, integer_tag(node, "opset", opset), inputs, attributes);
    if (!renewed.name.empty()) return writer.add_node("Identity", {renewed}, {}, outputs);
    std::string bodies;
    for (size_t body = 0; body < node.op->subgraphs().size(); ++body) {
      const std::string graph =
          write_body(*node.op->subgraphs()[body], op == "If" ? 0 : inputs.size(), op == "Loop", given);
      bodies += bytes_field(5, bytes_field(1, node.op->definition().subgraph_names[body]) +
                                   integer_field(20, 5) + bytes_field(6, graph));
    }
    writer.start_layer(node.name);
    writer.add_node(op, inputs, attributes, outputs, bodies);
  }

  std::string write_body(const Symbol& body, size_t arguments, bool is_loop, WrittenList visible) {
    std::string graph = bytes_field(2, writer.unique_name("body"));
    for (size_t index = 0; index < arguments; ++index) {
      visible[index] = {&writer, writer.unique_name("argument")};
      const DType dtype = !is_loop || index > 1 ? DType::unknown : index == 0 ? DType::int64 : DType::boolean;
      graph += bytes_field(11, value_info(visible[index].name, {{}, dtype}));
    }
    std::string outputs;
    graph += writer.nodes_of([&] {
      const auto variable_for = [&](const NodeRef& variable) {
        return visible[integer_tag(*variable, position_tag, 0)];
      };
      for (const Written& result : write_nodes(body, variable_for))
        outputs += bytes_field(12, value_info(node("Identity", {result}).name, {}));
    });
    return graph + outputs;
  }

  std::string problems_text() const {
    std::string list;
    for (const auto& [problem, count] : problems_) list += text("\n  ", count, "x ", problem);
    return list;
  }

  const OnnxExport& model_;
  WrittenList inputs_;
  std::map<std::string, Written> variables_;
  std::map<std::string, int> problems_;
};

// The oldest version of the format that may hold the opset.
int64_t format_version(int64_t opset) {
  return opset <= 18 ? 8 : opset <= 20 ? 9 : opset <= 22 ? 10 : std::min<int64_t>(opset - 12, 13);
}

}  // namespace
}  // namespace onnx_file

void save_onnx(const std::string& path, const OnnxExport& model) {
  using namespace onnx_file;
  SymbolWriter symbol(model);
  const std::string graph = symbol.write_graph();
  const auto& weights = symbol.writer.weights;
  size_t total = graph.size();
  for (const auto& [name, array] : weights) total += array.type().bytes() + name.size() + 64;

  AtomicFile file(local_path(path));
  std::optional<AtomicFile> data;
  if (total > most_inner_bytes) data.emplace(local_path(path) + ".data");
  const auto is_external = [&](const NDArray& array) { return data && array.type().bytes() > 1024; };
  const auto entry = [](const char* key, const auto& value) {
    return bytes_field(13, bytes_field(1, key) + bytes_field(2, text(value)));
  };
  // Each weight goes straight to its file, so what stands before it is made first.
  std::vector<std::string> starts;
  size_t graph_bytes = graph.size();
  size_t data_bytes = 0;
  for (const auto& [name, array] : weights) {
    const size_t bytes = array.type().bytes();
    std::string header = tensor_header(name, array.type());
    if (is_external(array)) {
      header += entry("location", std::filesystem::path(data->path()).filename().string()) +
                entry("offset", std::exchange(data_bytes, data_bytes + bytes)) + entry("length", bytes) +
                integer_field(14, 1);
    } else {
      header += field_start(9, bytes);
    }
    const size_t inner = is_external(array) ? 0 : bytes;
    graph_bytes += starts.emplace_back(field_start(5, header.size() + inner) + header).size() + inner;
  }
  file.write(integer_field(1, format_version(symbol.opset)) + bytes_field(2, "libmx") +
             field_start(7, graph_bytes) + graph);
  auto start = starts.begin();
  for (const auto& weight : weights) {
    file.write(*start++);
    weight.second.read([&](const View& values) {
      (is_external(weight.second) ? *data : file).write({values.as<char>(), values.bytes()});
    });
  }
  file.write(bytes_field(8, bytes_field(1, "") + integer_field(2, symbol.opset)));
  data ? commit_together({&*data, &file}) : file.commit();
}

}  // namespace mx
