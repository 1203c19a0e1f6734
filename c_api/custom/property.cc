#include "property.h"

#include <numeric>

#include "mx/common/fork.h"
#include "mx/common/shape_mode.h"

namespace mx {
namespace {

Mutex creators_mutex;

std::map<std::string, CustomOpPropCreator>& creators() {
  static auto* const by_type = new std::map<std::string, CustomOpPropCreator>;
  return *by_type;
}

CustomOpPropCreator creator_of(const std::string& op_type) {
  const std::lock_guard lock(creators_mutex);
  const auto found = creators().find(op_type);
  require(found != creators().end(), "op_type '", op_type,
          "' is not registered; run the code that registers it first");
  return found->second;
}

MXCallbackList create_property(const std::string& op_type, const Attributes& attributes) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const Attribute& attribute : attributes) {
    if (attribute.key == "op_type" || is_tag_key(attribute.key)) continue;
    keys.push_back(attribute.key.c_str());
    values.push_back(attribute.value.c_str());
  }
  const CustomOpPropCreator creator = creator_of(op_type);
  MXCallbackList list{};
  // When MXNet's frontend raises here, its result is arbitrary and the list stays empty.
  call_host(text("creating ", op_type), [&] {
    return creator(op_type.c_str(), static_cast<int>(keys.size()), keys.data(), values.data(), &list) != 0 &&
           list.num_callbacks > 0;
  });
  return list;
}

/// Shapes as callbacks take them.
template <class Size>
struct ShapeTable {
  void add(const Dims& dims, int rank) {
    std::vector<Size>& row = sizes.emplace_back();
    for (const int64_t size : dims) {
      require(std::in_range<Size>(size), "the shape ", dims, " does not fit the callbacks' 32-bit sizes");
      row.push_back(static_cast<Size>(size));
    }
    ranks.push_back(rank);
    rows.push_back(row.data());
  }

  std::vector<std::vector<Size>> sizes;
  std::vector<int> ranks;
  std::vector<Size*> rows;
};

// Rules expect the first input, and may find the others from it. Without it, failing only means "not yet".
bool try_rule(bool has_first_input, FunctionRef<void()> rule) {
  try {
    rule();
    return true;
  } catch (const Error&) {
    if (has_first_input) throw;
    return false;
  }
}

int storage_code(const NDArray& array) { return static_cast<int>(array.type().storage); }

NDArray zeros_stored_as(int code, const TensorType& type, Context context) {
  require(code >= -1 && code <= static_cast<int>(StorageType::csr), "there is no storage type ", code);
  if (code <= 0) return zeros({type.shape, type.dtype}, context);
  return NDArray({type.shape, type.dtype, static_cast<StorageType>(code)}, context);
}

}  // namespace

Property::Property(const std::string& type, const Attributes& attributes)
    : Property(type, create_property(type, attributes)) {}

Property::Property(std::string type, const MXCallbackList& callbacks)
    : op_type(std::move(type)), callbacks_(callbacks, kCustomOpPropInferType, kCustomOpPropDelete) {
  arguments = list(kCustomOpPropListArguments, "list_arguments");
  outputs = list(kCustomOpPropListOutputs, "list_outputs");
  auxiliary = list(kCustomOpPropListAuxiliaryStates, "list_auxiliary_states");
  require(!outputs.empty(), op_type, ".list_outputs must name at least one output");
  int input = 0;
  while (input < std::ssize(arguments)) slots_.push_back({false, input++});
  for (int output = 0; output < std::ssize(outputs); ++output) slots_.push_back({true, output});
  while (input < std::ssize(arguments) + std::ssize(auxiliary)) slots_.push_back({false, input++});
}

std::vector<std::string> Property::list(int index, const char* method) const {
  char** items = nullptr;
  call<CustomOpListFunc>(index, method, &items);
  std::vector<std::string> names;
  while (items != nullptr && *items != nullptr) names.emplace_back(*items++);
  return names;
}

void Property::infer_shapes(Inference& io) const {
  size_t known = 0;
  for (int input = 0; input < std::ssize(arguments); ++input) known += io.partial_input(input).is_known();
  const bool knows_all = known == arguments.size();
  if (known == 0 && !knows_all) return;

  ShapeTable<int> table;
  for (const auto [is_output, index] : slots_) {
    const Shape& shape = is_output ? io.partial_output(index) : io.partial_input(index);
    table.add(shape_to_user(shape), shape.has_rank() || !is_numpy_shape() ? shape.rank() : -1);
  }
  const auto rule = [&] {
    call<CustomOpInferShapeFunc>(kCustomOpPropInferShape, "infer_shape", slot_count(), table.ranks.data(),
                                 table.rows.data());
  };
  if (!try_rule(knows_all || io.partial_input(0).is_known(), rule)) return;

  for (int slot = 0; slot < slot_count(); ++slot) {
    // A rule that passes on an unknown shape gives no axes.
    if (table.ranks[slot] < 0 || (table.ranks[slot] == 0 && !knows_all)) continue;
    const std::span<const int> sizes = read_list(table.rows[slot], table.ranks[slot], "shapes");
    const Dims dims(sizes.begin(), sizes.end());
    const Shape shape = knows_all ? Shape(dims) : shape_from_user(dims);
    const auto [is_output, index] = slots_[slot];
    is_output ? io.set_output(index, shape) : io.expect_input(index, shape);
  }
}

void Property::infer_dtypes(Inference& io) const {
  if (!callbacks_.has(kCustomOpPropInferType)) return io.dtypes_by_ports();
  std::vector<int> codes;
  for (const auto [is_output, index] : slots_)
    codes.push_back(static_cast<int>(is_output ? io.output_dtype(index) : io.dtype(index)));
  const std::span given = std::span(codes).first(arguments.size());
  if (!given.empty() && std::ranges::count(given, -1) == std::ssize(given)) return;
  const auto rule = [&] {
    call<CustomOpInferTypeFunc>(kCustomOpPropInferType, "infer_type", slot_count(), codes.data());
  };
  if (!try_rule(given.empty() || given[0] != -1, rule)) return;

  for (int slot = 0; slot < slot_count(); ++slot) {
    if (codes[slot] == -1) continue;
    const DType dtype = dtype_from_code(codes[slot]);
    const auto [is_output, index] = slots_[slot];
    is_output ? io.set_output_dtype(index, dtype) : io.expect_dtype(index, dtype);
  }
}

BackwardNeeds Property::backward_needs() const {
  const int64_t first_input = std::ssize(outputs);
  const int64_t first_output = first_input + std::ssize(arguments);
  std::vector<int> ids(first_output + outputs.size());
  std::iota(ids.begin(), ids.end(), 0);
  int count = 0;
  int* picked = nullptr;
  call<CustomOpBwdDepFunc>(kCustomOpPropDeclareBackwardDependency, "declare_backward_dependency", ids.data(),
                           ids.data() + first_input, ids.data() + first_output, &count, &picked);
  std::vector<bool> is_read(ids.size());
  for (const int id : read_list(picked, count, "rdeps")) {
    require(id >= 0 && id < std::ssize(ids), op_type, ".declare_backward_dependency gave ", id,
            ", which is not one of the numbers that it got");
    is_read[id] = true;
  }
  BackwardNeeds needs{{is_read.begin(), is_read.begin() + first_input},
                      {is_read.begin() + first_input, is_read.begin() + first_output},
                      {is_read.begin() + first_output, is_read.end()},
                      std::vector(arguments.size(), true)};
  needs.inputs.resize(arguments.size() + auxiliary.size());
  needs.in_grads.resize(needs.inputs.size());
  return needs;
}

Arrays Property::make_outputs(const ArrayCall& arrays, Context context) const {
  std::vector<int> codes;
  for (const auto [is_output, index] : slots_)
    codes.push_back(is_output ? -1 : storage_code(arrays.inputs[index]));
  if (callbacks_.has(kCustomOpPropInferStorageType)) {
    call<CustomOpInferStorageTypeFunc>(kCustomOpPropInferStorageType, "infer_storage_type", slot_count(),
                                       codes.data());
  }
  Arrays results;
  for (const TensorType& type : arrays.output_types)
    results.push_back(zeros_stored_as(codes[arguments.size() + results.size()], type, context));
  return results;
}

Arrays Property::make_gradients(const ArrayCall& arrays, Context context) const {
  std::vector<int> codes;
  std::vector<int> tags;
  const auto add = [&](std::span<const NDArray> group, MXCustomTag tag) {
    for (const NDArray& array : group) {
      if (!array.is_none()) codes.push_back(storage_code(array));
    }
    tags.resize(codes.size(), tag);
  };
  const std::span<const NDArray> inputs = arrays.inputs;
  add(arrays.out_grads, MX_TAG_OUT_GRAD);
  add(inputs.first(arguments.size()), MX_TAG_INPUT);
  add(arrays.outputs, MX_TAG_OUTPUT);
  const size_t first_gradient = codes.size();
  codes.resize(first_gradient + arguments.size(), static_cast<int>(StorageType::dense));
  tags.resize(codes.size(), MX_TAG_IN_GRAD);
  add(inputs.subspan(arguments.size()), MX_TAG_AUXILIARY);
  if (callbacks_.has(kCustomOpPropBackwardInferStorageType)) {
    call<CustomOpBackwardInferStorageTypeFunc>(kCustomOpPropBackwardInferStorageType,
                                               "infer_storage_type_backward", static_cast<int>(codes.size()),
                                               codes.data(), tags.data());
  }
  Arrays results;
  for (size_t input = 0; input < arguments.size(); ++input)
    results.push_back(zeros_stored_as(codes[first_gradient + input], arrays.input_types[input], context));
  return results;
}

MXCallbackList Property::create_operator(const ArrayCall& arrays, Context context) const {
  ShapeTable<unsigned> table;
  std::vector<int> dtypes;
  for (const TensorType& type : arrays.input_types) {
    table.add(type.shape, type.shape.rank());
    dtypes.push_back(static_cast<int>(type.dtype));
  }
  MXCallbackList made{};
  call<CustomOpCreateFunc>(kCustomOpPropCreateOperator, "create_operator", text(context).c_str(),
                           static_cast<int>(dtypes.size()), table.rows.data(), table.ranks.data(),
                           dtypes.data(), &made);
  return made;
}

}  // namespace mx

int MXCustomOpRegister(const char* op_type, CustomOpPropCreator creator) {
  return mx::guard([&] {
    mx::require(creator != nullptr, "argument creator is NULL");
    const std::lock_guard lock(mx::creators_mutex);
    mx::creators()[mx::read_text(op_type, "op_type")] = creator;
  });
}
