#include "mx/symbol/type_inference.h"

#include <set>

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/common/shape_mode.h"

namespace mx {
namespace {

bool has_shape(const TensorType& type) { return type.shape.is_known(); }
bool has_dtype(const TensorType& type) { return type.dtype != DType::unknown; }

// Calls `apply` with the variable's tag `key`, if it has one.
void with_tag(const Node& variable, const char* key, FunctionRef<void(const std::string&)> apply) {
  const auto tag = variable.attributes.find(key);
  if (tag == variable.attributes.end() || is_none(tag->second)) return;
  at_place([&] { return text(variable.name, ": attribute ", key); }, [&] { apply(tag->second); });
}

// Adds `news` to `known`, and says whether that changed it. One value may fill two inputs of a node.
bool learn(TensorType& known, const TensorType& news) {
  const bool learns_content = news.content && !known.content;
  if (learns_content) known.content = news.content;
  if (known == news) return learns_content;
  const TensorType before = known;
  if (!has_dtype(known)) known.dtype = news.dtype;
  require(known.shape.merge(news.shape) && (!has_dtype(news) || news.dtype == known.dtype),
          "one value feeds two inputs, which need ", before, " and ", news);
  return learns_content || known != before;
}

}  // namespace

TypeInference TypeInference::starting_from(Types variables, Types outputs) const {
  TypeInference fresh(symbol_, topology_);
  for (size_t output = 0; output < outputs.size(); ++output)
    fresh.types_[topology_->entry(symbol_.outputs[output])] = outputs[output];
  auto next = variables.begin();
  for (int index = 0; next != variables.end(); ++index) {
    if (!topology_->nodes()[index]->is_variable()) continue;
    fresh.types_[topology_->first_entry(index)] = {next->shape, next->dtype, StorageType::dense,
                                                   next->content};
    ++next;
  }
  return fresh;
}

bool TypeInference::infer_forward() {
  for (int index = 0; index < std::ssize(topology_->nodes()); ++index) {
    const Node& node = *topology_->nodes()[index];
    if (node.is_variable()) continue;
    SmallVector<TensorType, 8> inputs;
    for (const Entry& input : node.inputs) inputs.push_back(type(input));
    SmallVector<TensorType> outputs(node.output_count());
    at_place([&] { return node.place(); },
             [&] {
               node.op->check_input_count(inputs.size());
               Inference io(*node.op, inputs, outputs);
               io.infer_dtypes();
               io.infer_shapes();
             });
    if (!std::ranges::all_of(outputs, &TensorType::is_known)) return false;
    std::ranges::copy(outputs, types_.begin() + topology_->first_entry(index));
  }
  return true;
}

std::vector<TensorType*> TypeInference::named(const std::string& name) {
  if (by_name_.empty()) {
    for (const NodeRef& variable : topology_->variables(InputKind::all))
      by_name_.emplace(variable->name, &type(*variable));
  }
  std::vector<TensorType*> found;
  for (auto [entry, end] = by_name_.equal_range(name); entry != end; ++entry) found.push_back(entry->second);
  if (!found.empty()) return found;
  std::vector<std::string> names;
  for (const NodeRef& variable : topology_->variables(InputKind::arguments)) names.push_back(variable->name);
  fail("there is no argument '", name, "'; the arguments are ", name_list(names));
}

const std::vector<SmallVector<int>>& TypeInference::nodes_by_entry() {
  if (!touching_.empty()) return touching_;
  std::vector<SmallVector<int>> touching(topology_->entry_count());
  for (const NodeRef& node : topology_->nodes()) {
    if (node->is_variable()) continue;
    const int index = topology_->index(*node);
    for (const Entry& input : node->inputs) touching[topology_->entry(input)].push_back(index);
    for (int output = 0; output < node->output_count(); ++output)
      touching[topology_->entry(*node, output)].push_back(index);
  }
  return touching_ = std::move(touching);
}

void TypeInference::apply_until_stable(void (Inference::*rule)()) {
  std::vector<int> operators;
  for (const NodeRef& node : topology_->nodes()) {
    if (!node->is_variable()) operators.push_back(topology_->index(*node));
  }
  apply_from(rule, operators);
}

// Always the earliest node with news goes next, so that a contradiction is blamed on the layer where
// it first shows, and not on one that was told about it from behind. Only a wide node that has had its
// turn waits for all others: it would otherwise go over all its values again for each that is found.
void TypeInference::apply_from(void (Inference::*rule)(), std::span<const int> first_nodes) {
  constexpr size_t most_narrow_ports = 32;
  const std::vector<SmallVector<int>>& touching = nodes_by_entry();
  std::set<int> pending(first_nodes.begin(), first_nodes.end());
  std::set<int> put_off;
  const auto wake = [&](int index) {
    const Node& node = *topology_->nodes()[index];
    const bool is_wide = node.inputs.size() + node.output_count() > most_narrow_ports;
    (is_wide && !pending.contains(index) ? put_off : pending).insert(index);
  };
  while (!pending.empty() || !put_off.empty()) {
    if (pending.empty()) pending.swap(put_off);
    const int index = pending.extract(pending.begin()).value();
    const Node& node = *topology_->nodes()[index];
    SmallVector<int, 8> entries;
    for (const Entry& input : node.inputs) entries.push_back(topology_->entry(input));
    for (int output = 0; output < node.output_count(); ++output)
      entries.push_back(topology_->first_entry(index) + output);
    SmallVector<TensorType, 8> local;
    for (const int entry : entries) local.push_back(types_[entry]);

    at_place([&] { return node.place(); },
             [&] {
               node.op->check_input_count(node.inputs.size());
               Inference io(*node.op, std::span(local).first(node.inputs.size()),
                            std::span(local).subspan(node.inputs.size()));
               (io.*rule)();
               for (size_t slot = 0; slot < entries.size(); ++slot) {
                 if (learn(types_[entries[slot]], local[slot]))
                   std::ranges::for_each(touching[entries[slot]], wake);
               }
             });
  }
}

void TypeInference::infer_shapes() {
  const std::vector<NodeRef> variables = topology_->variables(InputKind::all);
  // ONNX's operators find their shapes by expanding, for which they need their dtypes.
  const auto is_from_onnx = [](const NodeRef& node) {
    return node->attributes.contains(position_tag) || node->attributes.contains(weight_tag);
  };
  if (std::ranges::any_of(variables, is_from_onnx)) infer_dtypes();
  for (const NodeRef& variable : variables) {
    Shape& shape = type(*variable).shape;
    if (shape.has_rank()) continue;
    with_tag(*variable, "__shape__",
             [&](const std::string& value) { shape = shape_from_user(parse_dims(value)); });
  }
  apply_until_stable(&Inference::infer_shapes);
}

void TypeInference::infer_shapes_from(const Node& variable) {
  apply_from(&Inference::infer_shapes, nodes_by_entry()[topology_->entry(variable)]);
}

void TypeInference::infer_dtypes() {
  for (const NodeRef& variable : topology_->variables(InputKind::all)) {
    DType& dtype = type(*variable).dtype;
    if (dtype != DType::unknown) continue;
    with_tag(*variable, "__dtype__", [&](const std::string& value) {
      if (const int64_t code = parse_integer(value); code != -1) dtype = dtype_from_code(code);
    });
  }
  apply_until_stable(&Inference::infer_dtypes);
}

void TypeInference::complete() {
  const std::vector<NodeRef> variables = topology_->variables(InputKind::all);
  infer_dtypes();
  if (!has_all_dtypes()) {
    for (const NodeRef& variable : variables) {
      if (!has_dtype(type(*variable))) type(*variable).dtype = DType::float32;
    }
    infer_dtypes();
  }
  infer_shapes();

  std::vector<std::string> unknown;
  for (const NodeRef& variable : variables) {
    const Shape& shape = type(*variable).shape;
    if (!shape.is_known())
      unknown.push_back(shape.has_rank() ? text(variable->name, " ", shape) : variable->name);
  }
  if (!unknown.empty())
    fail("cannot infer the shapes of ", name_list(unknown), "; give the shape of every input");
  if (has_all_shapes() && has_all_dtypes()) return;
  // What depends on the data is found when it runs.
  if (depends_on_values(symbol_)) return;
  for (const NodeRef& node : topology_->nodes()) {
    for (int output = 0; output < node->output_count(); ++output) {
      const TensorType& found = types_[topology_->entry(*node, output)];
      if (!found.is_known()) fail(node->place(), ": cannot infer the output; so far it is ", found);
    }
  }
}

bool TypeInference::has_all_shapes() const { return std::ranges::all_of(types_, has_shape); }

bool TypeInference::has_all_dtypes() const { return std::ranges::all_of(types_, has_dtype); }

}  // namespace mx
