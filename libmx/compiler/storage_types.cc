#include "mx/compiler/storage_types.h"

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/compiler/lower.h"
#include "mx/ndarray/sparse.h"

namespace mx {
namespace {

bool is_sparse(const Value& value) { return value && value.type().storage != StorageType::dense; }

/// Lowers a symbol, and asks the rules for sparse kernels about each step.
class StorageTracer {
 public:
  StorageTracer(const TypeInference& types, bool with_gradients) : types_(types), graph_(with_gradients) {}

  void run(StorageTypes& found) {
    for (const NodeRef& node : topology().nodes()) {
      if (node->is_variable()) {
        const StorageType storage = found.gradients[variables_.size()];
        values_.push_back(
            variables_.emplace_back(graph_.add_input(with_storage(types_.type(*node), storage))));
      } else {
        found.meets_sparse[topology().index(*node)] = trace(*node);
      }
    }
    for (size_t index = 0; index < found.outputs.size(); ++index) {
      const Value& output = values_[topology().entry(types_.symbol().outputs[index])];
      if (output) found.outputs[index] = heads_.emplace_back(output).type().storage;
    }
    if (graph_.is_training) trace_gradients(found.gradients);
  }

 private:
  const Topology& topology() const { return types_.topology(); }

  // A value is empty if its type depends on the data. Returns whether the node meets a sparse one.
  bool trace(const Node& node) {
    Values operands;
    for (const Entry& input : node.inputs) operands.push_back(values_[topology().entry(input)]);
    if (!is_host_call(*node.op) && std::ranges::all_of(operands, &Value::operator bool)) {
      std::ranges::copy(lower(graph_, node, types_, operands), std::back_inserter(values_));
      follow_new_steps();
    } else {
      for (size_t input = 0; input < operands.size(); ++input) {
        if (operands[input] && !node.inputs[input].node->is_variable()) heads_.push_back(operands[input]);
      }
      for (int output = 0; output < node.output_count(); ++output) {
        const TensorType& type = types_.type(node, output);
        values_.push_back(type.is_known() ? graph_.add_input(type) : Value());
      }
    }
    return asks_for_sparse(*node.op) || std::ranges::any_of(operands, is_sparse);
  }

  void trace_gradients(std::vector<StorageType>& storages) {
    Values flowing;
    for (const Value& head : heads_) flowing.push_back(graph_.add_input({head.shape(), head.dtype()}));
    const Values gradients = differentiate(graph_, heads_, flowing, variables_);
    follow_new_steps();
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (gradients[index])
        storages[index] = gradient_storage(storages[index], gradients[index].type().storage);
    }
  }

  void follow_new_steps() {
    for (; followed_ < graph_.steps.size(); ++followed_) {
      const Step& step = graph_.steps[followed_];
      TensorType& output = graph_.types[step.outputs[0]];
      output.storage = result_storage(*step.op, graph_.types_of(step.inputs), output);
    }
  }

  const TypeInference& types_;
  Graph graph_;
  Values values_;  // by entry
  Values variables_;
  Values heads_;  // the outputs, and what host calls read
  size_t followed_ = 0;
};

}  // namespace

bool asks_for_sparse(const Operator& op) {
  const std::string* wanted = find_attribute(op.attributes(), "forward_stype");
  return makes_sparse(op) || (wanted != nullptr && !is_none(*wanted) && *wanted != "default");
}

StorageType tagged_storage(const Node& variable) {
  const auto tag = variable.attributes.find("__storage_type__");
  if (tag == variable.attributes.end() || is_none(tag->second)) return StorageType::dense;
  return at_place([&] { return text(variable.name, ": attribute __storage_type__"); },
                  [&] {
                    const int64_t code = parse_integer(tag->second);
                    return code == -1 ? StorageType::dense : storage_from_code(code);
                  });
}

StorageTypes infer_storage(const TypeInference& types, std::span<const StorageType> variables,
                           bool with_gradients) {
  const std::vector<NodeRef>& nodes = types.topology().nodes();
  StorageTypes found{std::vector(types.symbol().outputs.size(), StorageType::dense),
                     {variables.begin(), variables.end()},
                     std::vector<bool>(nodes.size())};
  const auto is_source = [&](const NodeRef& node) {
    return !node->is_variable() &&
           (asks_for_sparse(*node->op) || (with_gradients && makes_sparse_gradient(*node->op)));
  };
  if (std::ranges::count(variables, StorageType::dense) < std::ssize(variables) ||
      std::ranges::any_of(nodes, is_source))
    StorageTracer(types, with_gradients).run(found);
  return found;
}

}  // namespace mx
