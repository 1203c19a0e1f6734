#include "mx/symbol/type_inference.h"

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

TypeInference::Wiring::Wiring(const Symbol& symbol) : topology(symbol) {
  for (const NodeRef& node : topology.nodes()) {
    if (node->is_variable()) {
      variables.push_back(topology.entry(*node));
      continue;
    }
    Use& use = operators.emplace_back(Use{node.get(), {}, node->inputs.size()});
    for (const Entry& input : node->inputs) use.entries.push_back(topology.entry(input));
    for (int output = 0; output < node->output_count(); ++output)
      use.entries.push_back(topology.entry(*node, output));
  }
}

TypeInference TypeInference::starting_from(Types variables, Types outputs) const {
  TypeInference fresh(symbol_, wiring_);
  for (size_t output = 0; output < outputs.size(); ++output)
    fresh.types_[topology().entry(symbol_.outputs[output])] = outputs[output];
  auto entry = wiring_->variables.begin();
  for (const TensorType& type : variables)
    fresh.types_[*entry++] = {type.shape, type.dtype, StorageType::dense, type.content};
  return fresh;
}

bool TypeInference::infer_forward() {
  for (const Wiring::Use& use : wiring_->operators) {
    const std::span entries(use.entries);
    SmallVector<TensorType, 8> inputs;
    for (const int entry : entries.first(use.input_count)) inputs.push_back(types_[entry]);
    SmallVector<TensorType> outputs(entries.size() - use.input_count);
    at_place([&] { return use.node->place(); },
             [&] {
               use.node->op->check_input_count(inputs.size());
               Inference io(*use.node->op, inputs, outputs);
               io.infer_dtypes();
               io.infer_shapes();
             });
    if (!std::ranges::all_of(outputs, &TensorType::is_known)) return false;
    std::ranges::copy(outputs, types_.begin() + entries[use.input_count]);
  }
  return true;
}

std::vector<TensorType*> TypeInference::named(const std::string& name) {
  if (by_name_.empty()) {
    for (const NodeRef& variable : topology().variables(InputKind::all))
      by_name_.emplace(variable->name, &type(*variable));
  }
  std::vector<TensorType*> found;
  for (auto [entry, end] = by_name_.equal_range(name); entry != end; ++entry) found.push_back(entry->second);
  if (!found.empty()) return found;
  std::vector<std::string> names;
  for (const NodeRef& variable : topology().variables(InputKind::arguments)) names.push_back(variable->name);
  fail("there is no argument '", name, "'; the arguments are ", name_list(names));
}

const std::vector<SmallVector<int>>& TypeInference::operators_by_entry() {
  if (!touching_.empty()) return touching_;
  std::vector<SmallVector<int>> touching(types_.size());
  for (int index = 0; index < std::ssize(wiring_->operators); ++index) {
    for (const int entry : wiring_->operators[index].entries) touching[entry].push_back(index);
  }
  return touching_ = std::move(touching);
}

void TypeInference::apply_until_stable(void (Inference::*rule)()) {
  std::set<int> all;
  for (int index = 0; index < std::ssize(wiring_->operators); ++index) all.insert(all.end(), index);
  apply_from(rule, std::move(all));
}

// Always the earliest node with news goes next, so that a contradiction is blamed on the layer where
// it first shows, and not on one that was told about it from behind. Only a wide node that has had its
// turn waits for all others: it would otherwise go over all its values again for each that is found.
void TypeInference::apply_from(void (Inference::*rule)(), std::set<int> pending) {
  constexpr size_t most_narrow_ports = 32;
  const std::vector<SmallVector<int>>& touching = operators_by_entry();
  std::set<int> put_off;
  const auto wake = [&](int index) {
    const bool is_wide = wiring_->operators[index].entries.size() > most_narrow_ports;
    (is_wide && !pending.contains(index) ? put_off : pending).insert(index);
  };
  while (!pending.empty() || !put_off.empty()) {
    if (pending.empty()) pending.swap(put_off);
    const Wiring::Use& use = wiring_->operators[pending.extract(pending.begin()).value()];
    const Node& node = *use.node;
    const SmallVector<int, 8>& entries = use.entries;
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
  const std::vector<NodeRef> variables = topology().variables(InputKind::all);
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
  const SmallVector<int>& readers = operators_by_entry()[topology().entry(variable)];
  apply_from(&Inference::infer_shapes, {readers.begin(), readers.end()});
}

void TypeInference::infer_dtypes() {
  for (const NodeRef& variable : topology().variables(InputKind::all)) {
    DType& dtype = type(*variable).dtype;
    if (dtype != DType::unknown) continue;
    with_tag(*variable, "__dtype__", [&](const std::string& value) {
      if (const int64_t code = parse_integer(value); code != -1) dtype = dtype_from_code(code);
    });
  }
  apply_until_stable(&Inference::infer_dtypes);
}

void TypeInference::complete() {
  const std::vector<NodeRef> variables = topology().variables(InputKind::all);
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
  for (const NodeRef& node : topology().nodes()) {
    for (int output = 0; output < node->output_count(); ++output) {
      const TensorType& found = types_[topology().entry(*node, output)];
      if (!found.is_known()) fail(node->place(), ": cannot infer the output; so far it is ", found);
    }
  }
}

bool TypeInference::has_all_shapes() const { return std::ranges::all_of(types_, has_shape); }

bool TypeInference::has_all_dtypes() const { return std::ranges::all_of(types_, has_dtype); }

}  // namespace mx
