#pragma once

#include "mx/kernels/integer.h"
#include "mx/operator/channel_ranges.h"
#include "mx/operator/declare.h"
#include "mx/operator/integer_store.h"

/// \file
/// What the integer primitives have in common.

namespace mx {

inline Value or_zero(const Value& zero_point, const Value& integers) {
  return zero_point ? zero_point : scalar_like(integers, 0);
}

inline ByteCoding coding_of(const View& zero_point) {
  return ByteCoding::of(zero_point.dtype, *zero_point.as<uint8_t>());
}

/// From a scale at that input, and a zero point at the next.
inline ScaledCoding coding_at(const KernelCall& call, int input) {
  return {coding_of(call.in[input + 1]), *call.input<float>(input)};
}

/// The settings of a kernel whose inputs are its factors, and then the parts of an IntegerStore that it has.
struct StoreSettings : ChannelRanges {
  int factor_count = 0;
  int64_t parts = 0;  ///< A bit for each Value of an IntegerStore.
  bool is_float = false;
  Activation activation_function;

  /// Takes the settings from `store`, and appends its values to `operands`.
  void adopt(IntegerStore store, Values& operands);
  IntegerStore store_in(const Values& operands) const;
  bool multiplies_rows() const;

  void store_fields(Fields& f);
  void store_ports(Ports& p) const;
  void infer_dtypes(Inference& io) const;
  /// For a kernel that turns `source` into `result`.
  void infer_store(Inference& io, const Shape& source, const Shape& result) const;
  IntegerDestination destination(const KernelCall& call) const;
};

/// The store of `op` if that is an integer product, and the same product with another.
const StoreSettings* store_of_product(const Operator& op);
OperatorRef product_with_store(const Operator& op, const StoreSettings& store);

}  // namespace mx
