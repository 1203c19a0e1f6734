#include "mx/model/model.h"

#include <cmath>

#include "model_types.h"
#include "mx/autograd/autograd.h"
#include "mx/common/atomic_file.h"
#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/compiler/lower.h"
#include "mx/formats/onnx.h"
#include "mx/formats/symbol_json.h"
#include "mx/graph/registry.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"
#include "mx/ndarray/sparse.h"
#include "onnx_export.h"

namespace mx {
namespace {

constexpr size_t most_bytes_of_defaults = size_t{16} << 20;

size_t bytes_held(const std::shared_ptr<const std::vector<NDArray>>& arrays) {
  size_t bytes = 4096 + arrays->size() * sizeof(NDArray);  // so that tiny entries count too
  for (const NDArray& array : *arrays) bytes += array.is_none() ? 0 : array.type().bytes();
  return bytes;
}

bool has_name(std::span<const std::string> names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

// In inference a loss head only checks the shape of its label, and most accept that of their data.
// What a Custom operator does with its second input is unknown.
Symbol without_labels(const Symbol& symbol) {
  Symbol graph = symbol.deep_copy();
  const Topology topology(graph);
  for (const NodeRef& node : topology.nodes()) {
    if (node->inputs.size() != 2 || !node->op->traits().is_loss_head || is_host_call(*node->op)) continue;
    node->inputs[1] = node->inputs[0];
    if (node->op->name() != "SVMOutput") continue;
    node->op = Registry::get().at("_copy").create({});
    node->inputs.pop_back();
    node->attributes.clear();
  }
  return graph;
}

// Gluon calls the arguments of a block data0, data1 and so on, which the graph may read in any order.
void sort_numbered_inputs(std::span<std::string> names) {
  const auto is_numbered = [](const std::string& name) {
    return name.starts_with("data") && name.find_first_not_of("0123456789", 4) == std::string::npos;
  };
  if (std::ranges::all_of(names, is_numbered))
    std::ranges::sort(names, {}, [](const std::string& name) { return std::pair(name.size(), name); });
}

// An ONNX file gives the order itself. Inputs that were added since come last.
void sort_by_position(std::span<std::string> names, const std::map<std::string, int64_t>& positions) {
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return positions.contains(name) ? positions.at(name) : std::numeric_limits<int64_t>::max();
  });
}

ModelFacts facts_of(const Model::Shapes& shapes, const NamedArrays& saved) {
  ModelFacts facts{.shapes = shapes};
  for (const auto& [name, array] : saved) facts.saved[name] = {array.shape(), array.dtype()};
  return facts;
}

// A state serves for another batch size if its values are alike along each axis that changes.
NDArray refitted_state(const NDArray& saved, const Shape& shape) {
  const auto repeated = [](const NDArray& first, const Shape& sizes) {
    return invoke("broadcast_to", {&first, 1}, {{"shape", sizes}});
  };
  NDArray first = saved;
  for (int axis = 0; axis < std::min(shape.rank(), saved.shape().rank()); ++axis) {
    if (shape[axis] != saved.shape()[axis])
      first = invoke("slice_axis", {&first, 1}, {{"axis", axis}, {"begin", 0}, {"end", 1}});
  }
  require(shape.rank() == first.shape().rank() &&
              array_to_bytes(repeated(first, saved.shape())) == array_to_bytes(saved),
          "it was saved with shape ", saved.shape(), " and differs between examples, but these inputs need ",
          shape, "; give it as an input");
  return repeated(first, shape);
}

// What stands for `variable` in a pass. `saved` may be none.
NDArray fitted_array(const Model::Variable& variable, const NDArray& saved, const Shape& shape) {
  const bool fits = !saved.is_none() && differ_only_in_unit_axes(saved.shape(), shape);
  // Some checkpoints hold a label of the batch size that they were trained with.
  if (saved.is_none() || (!fits && variable.role == Role::label)) return zeros({shape, variable.dtype}, {});
  NDArray array = cast_exactly(to_storage(saved, StorageType::dense), variable.dtype);
  if (array.shape() == shape) return array;
  return fits ? array.reshaped(shape) : refitted_state(array, shape);
}

// Weights are the same in every call, so what depends on them alone is computed once.
Attributes flags_for(std::span<const Model::Variable> variables) {
  std::vector<size_t> weights;
  for (size_t index = 0; index < variables.size(); ++index) {
    if (is_weight(variables[index].role)) weights.push_back(index);
  }
  return {{"param_indices", text(weights)}};
}

// Where the graph takes any dtype, float32 is assumed, unless that might round an id.
DType dtype_for(const NDArray& input, const Model::Variable& variable) {
  const int64_t limit = largest_exact_integer(variable.dtype);
  if (!variable.takes_any_dtype || largest_exact_integer(input.dtype()) <= limit) return variable.dtype;
  bool is_large = false;
  input.read([&](const View& values) {
    for_each_as<double>(values, [&](int64_t /*index*/, double value) {
      is_large |= std::isfinite(value) && std::abs(value) > static_cast<double>(limit);
    });
  });
  if (!is_large) return variable.dtype;
  return compute_dtype(input.dtype());
}

}  // namespace

Model::Shared::Shared(const Symbol& graph, const Attributes& flags)
    : op(graph, flags), weights(2), defaults(most_bytes_of_defaults, bytes_held) {}

Model::Model(const Symbol& symbol, const NamedArrays& saved, std::span<const std::string> inputs)
    : symbol_(symbol.deep_copy()), graph_(without_labels(symbol)), inputs_(inputs.begin(), inputs.end()) {
  require(!symbol.outputs.empty(), "the symbol has no outputs");
  Shapes named;
  for (const std::string& name : inputs)
    require(named.emplace(name, Shape::unknown()).second, "the input ", name, " is named twice");
  // This settles only roles and dtypes. A problem with shapes is left to the first call, which knows them.
  const ModelTypes found = infer_model_types(symbol_, facts_of(named, saved));
  const Topology& topology = found.types.topology();
  std::map<std::string, Variable> by_name;
  std::map<Role, std::vector<std::string>> names;
  std::map<std::string, int64_t> positions;
  std::vector<std::string> missing;
  for (const NodeRef& node : topology.variables(InputKind::all)) {
    const std::string& name = node->name;
    const Role role = named.contains(name) ? Role::input : found.roles[topology.index(*node)];
    const Variable variable{name,
                            role,
                            found.types.type(*node).dtype,
                            found.takes_any_dtype.contains(node.get()),
                            topology.is_auxiliary(*node),
                            declared_shape(*node)};
    if (node->attributes.contains(position_tag))
      positions[name] = parse_integer(node->attributes.at(position_tag));
    if (!by_name.emplace(name, variable).second || named.contains(name)) continue;
    names[role].push_back(name);
    if (is_weight(role) && !saved.contains(name)) missing.push_back(name);
    if (role == Role::input || !saved.contains(name)) continue;
    parameters_.names.push_back((variable.is_auxiliary ? "aux:" : "arg:") + name);
    parameters_.arrays.push_back(saved_[name] = saved.at(name));
  }
  require(missing.empty(), "the parameters lack ", name_list(missing),
          "; to give one yourself, name it among the inputs");
  for (const Role role : {Role::input, Role::state, Role::label}) {
    sort_numbered_inputs(names[role]);
    sort_by_position(names[role], positions);
    std::ranges::copy(names[role], std::back_inserter(role == Role::input ? inputs_ : optional_inputs_));
  }
  state_count_ = names[Role::state].size();
  for (const std::string& name : graph_.variable_names(InputKind::all))
    variables_.push_back(by_name.at(name));
  shared_ = std::make_unique<Shared>(graph_, flags_for(variables_));
}

Model Model::load(const ModelFiles& files, std::span<const std::string> inputs,
                  std::span<const std::string> layers) {
  if (is_onnx_file(files.symbol)) {
    const OnnxModel file = load_onnx(files.symbol);
    NamedArrays saved = files.params.empty() ? NamedArrays() : Checkpoint::load(files.params).arrays;
    for (size_t index = 0; index < file.parameters.names.size(); ++index)
      saved.emplace(file.parameters.names[index], file.parameters.arrays[index]);
    return at_place([&] { return files.symbol; },
                    [&] { return Model(select_layers(file.symbol, layers), saved, inputs); });
  }
  require(!files.symbol.empty(), "found no symbol for ", files.params,
          ", and parameters alone do not say how to compute; name the symbol file too");
  const Symbol symbol = load_symbol(files.symbol);
  const NamedArrays saved = files.params.empty() ? NamedArrays() : Checkpoint::load(files.params).arrays;
  const auto place = [&] {
    return text(files.symbol, files.params.empty() ? ", for which no parameters were found" : " with ",
                files.params);
  };
  return at_place(place, [&] { return Model(select_layers(symbol, layers), saved, inputs); });
}

void Model::save(const std::string& path, const Shapes& shapes) const {
  if (is_onnx_file(path))
    return at_place([&] { return path; }, [&] { save_onnx(path, prepare_export(*this, shapes)); });
  require(shapes.empty(), "shapes are only for an ONNX file, but ", path, " does not end in .onnx");
  const ModelFiles files = files_to_save(path);
  AtomicFile graph(files.symbol);
  AtomicFile weights(files.params);
  graph.write(symbol_to_json(symbol_));
  write_array_list(weights, parameters_);
  commit_together({&graph, &weights});
}

const std::string& Model::input_at(size_t place) const {
  if (place < inputs_.size()) return inputs_[place];
  require(place < inputs_.size() + state_count_, "got too many inputs without names; the model takes ",
          describe_inputs());
  return optional_inputs_[place - inputs_.size()];
}

std::string Model::describe_inputs() const {
  return text(inputs_.empty() ? "none" : name_list(inputs_),
              optional_inputs_.empty() ? "" : ", and optionally " + name_list(optional_inputs_));
}

void Model::check_input_name(const std::string& name) const {
  if (has_name(inputs_, name) || has_name(optional_inputs_, name)) return;
  fail("the model has no input '", name, "'; its inputs are ", describe_inputs());
}

Arrays Model::run(const NamedArrays& inputs) const {
  const autograd::ModeScope inference(false, false);
  Shapes shapes;
  for (const auto& [name, array] : inputs) {
    check_input_name(name);
    require(!array.is_none(), "the input ", name, " is a placeholder with no values");
    shapes[name] = array.shape();
  }
  for (const std::string& name : inputs_) {
    if (!inputs.contains(name)) fail("the input ", name, " is missing; the model takes ", describe_inputs());
  }
  for (const Variable& variable : variables_) {
    if (variable.declared.has_rank() && shapes.contains(variable.name))
      check_declared_shape(variable.name, variable.declared, shapes.at(variable.name));
  }
  std::vector<NDArray> arrays = arrays_for(shapes);
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (!arrays[index].is_none()) continue;
    const Variable& variable = variables_[index];
    const NDArray& input = inputs.at(variable.name);
    arrays[index] = at_place([&] { return "input " + variable.name; },
                             [&] { return cast_exactly(input, dtype_for(input, variable)); });
  }
  Arrays outputs;
  try {
    shared_->op.call(arrays, outputs);
  } catch (const Error&) {
    check_fit(shapes);
    throw;
  }
  return outputs;
}

std::vector<NDArray> Model::arrays_for(const Shapes& given) const {
  // A fitted array may be a converted copy, which a write to the saved one makes stale.
  uint64_t writes = 0;
  for (const NDArray& array : parameters_.arrays) writes += array.version();
  std::string ranks = text(writes);
  for (const auto& [name, shape] : given) {
    if (has_name(inputs_, name)) ranks += text(" ", shape.rank());  // they decide a weight's axes of size 1
  }
  std::vector<NDArray> arrays = *shared_->weights.get(ranks, [&] { return fit(given, true); });

  SharedArrays defaults;
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (!arrays[index].is_none()) continue;
    const auto shape = given.find(variables_[index].name);
    if (shape != given.end() && shape->second.is_known()) continue;
    if (!defaults) {
      std::string key = text(writes);
      for (const auto& [name, sizes] : given) key += text(" ", name, sizes);
      defaults = shared_->defaults.get(key, [&] { return fit(given, false); });
    }
    arrays[index] = (*defaults)[index];
  }
  // Outsiders write to exposed storage without changing its version.
  if (std::ranges::none_of(parameters_.arrays, &NDArray::is_exposed)) return arrays;
  for (size_t index = 0; index < arrays.size(); ++index) {
    const auto saved = saved_.find(variables_[index].name);
    if (saved != saved_.end() && saved->second.is_exposed() && !arrays[index].is_none())
      arrays[index] = fitted_array(variables_[index], saved->second, arrays[index].shape());
  }
  return arrays;
}

std::vector<Shape> Model::infer_shapes(const Shapes& given) const {
  Shapes used;
  std::vector<std::string> described;
  for (const Variable& variable : variables_) {
    const auto shape = given.find(variable.name);
    if (shape != given.end() && used.insert(*shape).second)
      described.push_back(text(variable.name, " of shape ", shape->second));
  }
  const ModelTypes found = infer_model_types(graph_, facts_of(used, saved_));
  require(!found.problem, "the model cannot run", used.empty() ? "" : " on " + name_list(described), ": ",
          found.problem);
  std::vector<Shape> shapes;
  for (const NodeRef& node : found.types.topology().variables(InputKind::all)) {
    const Shape& shape = found.types.type(*node).shape;
    require(shape.is_known() || saved_.contains(node->name), "cannot infer the shape of ", node->name,
            "; give it as an input");
    shapes.push_back(shape.is_known() ? shape : saved_.at(node->name).shape());
  }
  return shapes;
}

// Either the weights, or the inputs that are not given.
Model::SharedArrays Model::fit(const Shapes& given, bool weights) const {
  const std::vector<Shape> shapes = infer_shapes(given);
  auto arrays = std::make_shared<std::vector<NDArray>>(variables_.size());
  for (size_t index = 0; index < variables_.size(); ++index) {
    const Variable& variable = variables_[index];
    const auto shape = given.find(variable.name);
    if (is_weight(variable.role) != weights || (shape != given.end() && shape->second.is_known())) continue;
    const NDArray saved = saved_.contains(variable.name) ? saved_.at(variable.name) : NDArray();
    (*arrays)[index] =
        at_place([&] { return variable.name; }, [&] { return fitted_array(variable, saved, shapes[index]); });
  }
  return arrays;
}

Symbol select_layers(const Symbol& symbol, std::span<const std::string> names) {
  if (names.empty()) return symbol;
  const Symbol internals = symbol.internals();
  const std::vector<std::string> available = internals.output_names();
  Symbol selected;
  for (const std::string& name : names) {
    auto found = std::ranges::find(available, name + "_output");
    if (found == available.end()) found = std::ranges::find(available, name);
    // A layer from ONNX gives its outputs names of their own.
    const auto output =
        found != available.end()
            ? internals.outputs.begin() + (found - available.begin())
            : std::ranges::find_if(internals.outputs, [&](const Entry& entry) {
                return entry.node->name == name && entry.node->attributes.contains(output_name_tag(0));
              });
    require(output != internals.outputs.end(), "the model has no layer '", name,
            "'; 'mx info' lists its layers");
    selected.outputs.push_back(*output);
  }
  return selected;
}

NDArray cast_exactly(const NDArray& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  const int64_t limit = largest_exact_integer(dtype);
  const bool is_safe =
      is_floating(dtype) && (is_floating(array.dtype()) || largest_exact_integer(array.dtype()) < limit);
  const auto check = [&](int64_t /*index*/, auto value) {
    const auto number = static_cast<double>(value);
    const bool is_held = is_floating(dtype) ? value >= -limit && value <= limit
                                            : is_in_range(dtype, number) && number == std::trunc(number);
    require(is_held, dtype, " cannot hold ", value);
  };
  if (!is_safe) {
    array.read([&](const View& values) {
      is_floating(values.dtype) ? for_each_as<double>(values, check) : for_each_as<int64_t>(values, check);
    });
  }
  return invoke("Cast", {&array, 1}, {{"dtype", dtype}});
}

}  // namespace mx
