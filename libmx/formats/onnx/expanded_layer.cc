#include <deque>

#include "mx/graph/graph.h"
#include "rules.h"

namespace mx::onnx_file {
namespace {

constexpr const char* only_first_output = "ONNX has only its first output";

const Rules& all_rules() {
  static const Rules* const rules = [] {
    auto made = std::make_unique<Rules>();
    for (const auto add : {add_elementwise_rules, add_array_rules, add_layer_rules, add_detection_rules})
      add(*made);
    return made.release();
  }();
  return *rules;
}

/// The steps of a layer, in each example.
class Expansions {
 public:
  explicit Expansions(const Layer& layer) : layer_(layer) {
    require(layer.op.definition().subgraph_names.empty() && !layer.op.traits().reads_values,
            "ONNX has no form of it");
    for (size_t example = 0; example < layer.out[0].shapes.size(); ++example) expand(example);
    const auto has_same_steps = [&](const Graph& other) {
      const auto is_alike = [](const Step& a, const Step& b) {
        return a.op->name() == b.op->name() && a.inputs == b.inputs;
      };
      return std::ranges::equal(first().steps, other.steps, is_alike);
    };
    require(std::ranges::all_of(graphs_, has_same_steps), depends_on_axis);
  }

  WrittenList write() const {
    const std::vector<int> readers = first().count_readers();
    if (std::ranges::none_of(first().inputs, [&](ValueId input) { return readers[input] > 0; }))
      return write_results();
    std::map<ValueId, Written> values;
    for (size_t input = 0; input < layer_.in.size(); ++input) values[first().inputs[input]] = layer_[input];
    const auto written = [&](ValueId id) {
      require(values.contains(id), only_first_output);
      return values.at(id);
    };
    for (size_t index = 0; index < first().steps.size(); ++index) {
      const Step& step = first().steps[index];
      require(step.op.get() != &layer_.op && step.op->name() != layer_.op.name(), "ONNX has no form of it");
      // These rules go by the shapes of their results, and not by their attributes.
      const bool goes_by_shape = step.op->traits().is_view || step.op->name() == "_internal_broadcast" ||
                                 step.op->name() == "_internal_full";
      require(goes_by_shape || has_fixed_attributes(index), depends_on_axis);
      Layer part{*step.op, {}, {}, layer_.model_inputs};
      for (const ValueId input : step.inputs) part.in.push_back(written(input));
      for (const ValueId output : step.outputs) part.out.push_back(described(output));
      const WrittenList results = write_layer(part);
      for (size_t output = 0; output < results.size(); ++output)
        values[step.outputs[output]] = results[output];
    }
    WrittenList results;
    for (const ValueId output : first().outputs) results.push_back(written(output));
    return results;
  }

 private:
  static constexpr const char* depends_on_axis = "it depends on the size of a dynamic axis; give that a size";

  const Graph& first() const { return graphs_[0]; }

  void expand(size_t example) {
    const auto type_of = [&](const Written& value) {
      require(value.shapes.at(example).is_known(), "its sizes depend on data");
      return TensorType{value.shapes[example], value.dtype};
    };
    Graph& graph = graphs_.emplace_back(false);
    Values inputs;
    SmallVector<TensorType> outputs;
    for (const Written& input : layer_.in) inputs.push_back(graph.add_input(type_of(input)));
    for (const Written& output : layer_.out) outputs.push_back(type_of(output));
    const OperatorRef op(OperatorRef(), &layer_.op);
    const bool expands = op->abilities().expansion;
    const Values results =
        expands ? expand_in(graph, *op, inputs, outputs) : graph.append(op, inputs, outputs);
    for (size_t output = 0; output < op->visible_outputs(); ++output)
      graph.outputs.push_back(results[output].id());
    graph.remove_dead_steps();
  }

  bool has_fixed_attributes(size_t step) const {
    return std::ranges::all_of(graphs_, [&](const Graph& other) {
      return other.steps[step].op->attributes() == first().steps[step].op->attributes();
    });
  }

  Written described(ValueId id) const {
    Written value{layer_.out[0].writer, "", first().types[id].dtype};
    for (const Graph& graph : graphs_) value.shapes.push_back(graph.types[id].shape);
    return value;
  }

  // What depends on no values, such as anchors, is computed here.
  WrittenList write_results() const {
    for (size_t step = 0; step < first().steps.size(); ++step) {
      require(!first().steps[step].op->traits().is_random, "it is random");
      require(
          has_fixed_attributes(step) && described(first().steps[step].outputs[0]).common_shape().is_known(),
          depends_on_axis);
    }
    WrittenList results;
    run_steps(first(), {}, [&](size_t /*output*/, const View& values) {
      results.push_back(layer_.out[0].writer->add_constant(values));
    });
    return results;
  }

  const Layer& layer_;
  std::deque<Graph> graphs_;
};

}  // namespace

WrittenList write_layer(const Layer& layer) {
  const auto rule = all_rules().find(layer.op.name());
  WrittenList results = rule == all_rules().end() ? WrittenList() : rule->second(layer);
  if (results.empty()) results = Expansions(layer).write();
  require(results.size() >= layer.op.visible_outputs(), only_first_output);
  results.resize(layer.op.visible_outputs());
  for (size_t output = 0; output < results.size(); ++output) {
    results[output] = cast(results[output], layer.out[output].dtype);
    results[output].shapes = layer.out[output].shapes;
  }
  return results;
}

}  // namespace mx::onnx_file
