#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mx/graph/operator.h"

namespace mx {

struct Node;
using NodeRef = std::shared_ptr<Node>;

/// One output of a node.
struct Entry {
  NodeRef node;
  int output = 0;

  /// As users see it: a variable's own name, the one in `output_name_tag`, or "fc1_output".
  std::string name() const;
};

/// Tags that graphs from ONNX files have. The first gives an output of a node its whole name.
inline std::string output_name_tag(int output) { return text("__output", output, "__"); }
/// On an input of a model or of a body: its number.
inline constexpr const char* position_tag = "__position__";
/// On a variable that is a weight, whatever its name.
inline constexpr const char* weight_tag = "__is_weight__";
/// On an input of a segment or of a body, whose values inference needs.
inline constexpr const char* inferred_tag = "__is_inferred__";

/// A variable, or an operator applied to outputs of other nodes. Inputs never change once set, so
/// graphs have no cycles.
struct Node {
  Node() = default;
  Node(const Node&) = default;
  /// Frees the nodes behind it in a loop: graphs get deeper than the stack.
  virtual ~Node();

  bool is_variable() const { return op == nullptr; }
  int output_count() const { return is_variable() ? 1 : static_cast<int>(op->outputs().size()); }
  /// "conv1 (Convolution)", for messages.
  std::string place() const;

  OperatorRef op;
  std::string name;
  std::map<std::string, std::string> attributes;  ///< Settings as they were given, and tags.
  std::vector<Entry> inputs;
  std::vector<NodeRef> control_dependencies;
};

/// Which variables of a graph to list, numbered as in the C ABI.
enum class InputKind : uint8_t { all = 0, arguments = 1, auxiliary = 2 };

/// A list of outputs, and with them the graph that computes them.
class Symbol {
 public:
  Symbol() = default;
  explicit Symbol(std::vector<Entry> entries) : outputs(std::move(entries)) {}

  static Symbol variable(std::string name);
  /// An operator without inputs yet, to be finished by `compose`.
  static Symbol atomic(const Definition& definition, const Attributes& attributes);
  static Symbol group(std::span<const Symbol> symbols);

  /// On an atomic symbol, sets the inputs, and makes variables for missing ones. Otherwise replaces
  /// variables. `keys` is empty, or names each of `inputs`.
  void compose(const std::optional<std::string>& name, std::span<const std::string> keys,
               std::span<const Symbol> inputs);

  /// The same graph in nodes of its own.
  Symbol deep_copy() const;
  Symbol output(size_t index) const;
  /// Every visible output of every node.
  Symbol internals() const;
  /// The inputs of the output nodes.
  Symbol children() const;

  /// The node that all outputs come from, or null.
  Node* head() const;
  std::vector<NodeRef> variables(InputKind kind) const;
  std::vector<std::string> variable_names(InputKind kind) const;
  std::vector<std::string> output_names() const;

  /// On the head node. Keys such as "lr_mult" and "__lr_mult__" are the same attribute.
  std::optional<std::string> attribute(const std::string& key) const;
  void set_attribute(const std::string& key, const std::string& value) const;
  /// Of the head node, or of all nodes with keys spelled "NODE$KEY".
  std::map<std::string, std::string> list_attributes(bool of_all_nodes) const;

  /// The text of MXSymbolPrint.
  std::string describe() const;

  std::vector<Entry> outputs;
};

/// The visible outputs of `node`.
Symbol outputs_of(const NodeRef& node);

/// Whether `symbol` reads values as it runs, so that some sizes may be known only then.
bool depends_on_values(const Symbol& symbol);

/// For the body of a loop or branch, whose nodes carry the tag "__subgraph_name__" of its first
/// output: replaces the results of other nodes with variables of their names. Returns those results, and the
/// variables from outside.
std::vector<Entry> cut_subgraph(Symbol& body);

/// Copies the graph. `replace` sees each copy with its new inputs, and returns what to use instead, if
/// anything.
Symbol rebuild(const Symbol& symbol,
               FunctionRef<std::vector<Entry>(const Node& original, Node& copy)> replace);

/// `symbol` without the operators for which `is_dropped` holds: their output `i` becomes their input `i`.
Symbol bypass(const Symbol& symbol, FunctionRef<bool(const Node&)> is_dropped);

}  // namespace mx
