#include <bit>

#include "epilogue.h"
#include "integer_operands.h"
#include "mx/graph/graph.h"

namespace mx {
namespace {

enum StorePart : uint8_t {
  integer_bias,
  multiplier,
  float_bias,
  row_multiplier,
  rounding_scale,
  rounding_zero,
  residual,
  residual_scale,
  residual_zero,
  result_scale,
  result_zero,
  part_count
};

constexpr std::array<const char*, part_count> part_names = {
    "integer_bias", "multiplier",     "bias",          "row_multiplier", "rounding_scale", "rounding_zero",
    "residual",     "residual_scale", "residual_zero", "result_scale",   "result_zero"};

std::array<Value*, part_count> parts_of(IntegerStore& s) {
  return {&s.integer_bias,
          &s.multiplier,
          &s.bias,
          &s.row_multiplier,
          &s.rounding.scale,
          &s.rounding.zero_point,
          &s.residual,
          &s.residual_coding.scale,
          &s.residual_coding.zero_point,
          &s.coding.scale,
          &s.coding.zero_point};
}

bool has_part(const StoreSettings& store, int part) { return (store.parts >> part & 1) != 0; }

int input_of(const StoreSettings& store, int part) {
  return store.factor_count + std::popcount(static_cast<uint64_t>(store.parts & ((1 << part) - 1)));
}

template <class T>
std::span<const T> numbers_of(const StoreSettings& store, const KernelCall& call, StorePart part) {
  if (!has_part(store, part)) return {};
  const View& given = call.in[input_of(store, part)];
  return {given.as<T>(), static_cast<size_t>(given.elements())};
}

struct Rescale : StoreSettings {
  void fields(Fields& f) { store_fields(f); }
  void ports(Ports& p) const {
    p.input("data");
    p.input("zero_point");
    store_ports(p);
  }
  void infer(Inference& io) const {
    require(io.shape(1).elements() == 1 && !io.shape(0).empty(), "it takes an array with one zero point");
    infer_store(io, io.shape(0), io.shape(0));
  }
  void run(const KernelCall& call) const {
    const Shape& shape = call.in[0].shape;
    rescale_bytes({call.input<uint8_t>(0), coding_of(call.in[1])}, shape.product(0, shape.rank() - 1),
                  shape.back(), destination(call));
  }
};

const Family family([] {
  declare("_internal_integer_rescale", "Scales 8-bit integers, with a residual and an activation.",
          Rescale{{.factor_count = 2}})
      .zero_gradient();
});

}  // namespace

void StoreSettings::adopt(IntegerStore store, Values& operands) {
  factor_count = static_cast<int>(operands.size());
  is_float = store.is_float;
  activation_function = store.activation;
  parts = 0;
  for (int part = 0; part < part_count; ++part) {
    const Value& value = *parts_of(store)[part];
    if (!value) continue;
    parts |= 1 << part;
    operands.push_back(value);
  }
}

IntegerStore StoreSettings::store_in(const Values& operands) const {
  IntegerStore store{.is_float = is_float, .activation = activation_function};
  for (int part = 0; part < part_count; ++part) {
    if (has_part(*this, part)) *parts_of(store)[part] = operands[input_of(*this, part)];
  }
  return store;
}

bool StoreSettings::multiplies_rows() const { return has_part(*this, row_multiplier); }

void StoreSettings::store_fields(Fields& f) {
  f("parts", parts, "A bit for each optional input.");
  f("is_float", is_float, "Whether the sums are converted to float32.");
  activation_fields(f, activation_function);
  range_fields(f);
}

void StoreSettings::store_ports(Ports& p) const {
  for (int part = 0; part < part_count; ++part) p.input(part_names[part]).only_if(has_part(*this, part));
  range_ports(p);
}

void StoreSettings::infer_dtypes(Inference& io) const {
  const DType wide = is_float ? DType::float32 : DType::int32;
  io.set_output_dtype(0, has_part(*this, result_zero) ? io.dtype(input_of(*this, result_zero)) : wide);
}

void StoreSettings::infer_store(Inference& io, const Shape& source, const Shape& result) const {
  for (int part = 0; part < part_count; ++part) {
    if (!has_part(*this, part)) continue;
    const Shape& shape = io.shape(input_of(*this, part));
    bool fits = shape.elements() == 1 || (part <= float_bias && is_per_channel(shape, result));
    if (part == row_multiplier) fits = shape == result.with(result.rank() - 1, 1);
    if (part == residual) fits = shape == result;
    require(fits, part_names[part], " of shape ", shape, " does not fit a result of shape ", result);
  }
  infer_ranges(io, source, result);
}

IntegerDestination StoreSettings::destination(const KernelCall& call) const {
  keep_other_channels(call);
  const auto coding = [&](StorePart scale) {
    return has_part(*this, scale) ? std::optional(coding_at(call, input_of(*this, scale))) : std::nullopt;
  };
  const View& output = call.out[0];
  return {numbers_of<int32_t>(*this, call, integer_bias),
          numbers_of<float>(*this, call, multiplier),
          numbers_of<float>(*this, call, row_multiplier).data(),
          numbers_of<float>(*this, call, float_bias),
          coding(rounding_scale),
          numbers_of<char>(*this, call, residual).data(),
          coding(residual_scale),
          activation_function,
          coding(result_scale).value_or(ScaledCoding()),
          output.dtype,
          output.as<char>() + (target_first.value_or(0) * size_of(output.dtype)),
          output.shape.back()};
}

std::optional<IntegerStep> IntegerStep::of(const OperatorRef& op, const Values& operands,
                                           const std::string& place) {
  if (op->name() == dequantize_name) {
    const auto is_single = [&](const Value& part) {
      return part.example_shape().elements() == 1 && part.rank() <= operands[0].rank();
    };
    if (operands[0].rank() == 0 || !is_single(operands[1]) || !is_single(operands[2])) return std::nullopt;
    return IntegerStep{nullptr, {operands[0], operands[2]}, {.is_float = true, .multiplier = operands[1]}};
  }
  const StoreSettings* const product = store_of_product(*op);
  const StoreSettings* const store = product != nullptr ? product : settings_of<Rescale>(*op);
  if (store == nullptr) return std::nullopt;
  return IntegerStep{product != nullptr ? op : nullptr,
                     Values(operands.begin(), operands.begin() + store->factor_count),
                     store->store_in(operands), place};
}

Value IntegerStep::apply() const {
  Values operands = factors;
  StoreSettings settings;
  settings.adopt(store, operands);
  if (product) operands[0].graph().current_place = place;
  return call_all(product ? product_with_store(*product, settings) : make_operator(Rescale{settings}),
                  operands)[0];
}

}  // namespace mx
