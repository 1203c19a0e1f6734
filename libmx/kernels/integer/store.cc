#include "store.h"

#include <algorithm>
#include <cmath>

#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

StorePlan::Bounds bounds_of(ByteCoding coding) {
  return {static_cast<float>(-coding.zero), static_cast<float>(255 - coding.zero)};
}

template <class T>
void spread(std::span<const T> given, T fallback, int64_t columns, T* to) {
  given.size() > 1 ? std::ranges::copy(given, to).out
                   : std::fill_n(to, columns, given.empty() ? fallback : given[0]);
  std::fill_n(to + columns, store_margin, T{0});
}

}  // namespace

SumStore::SumStore(const IntegerKernels& kernels, const IntegerDestination& to, int64_t columns,
                   int32_t source_zero, const int32_t* weight_sums)
    : kernels_(kernels), offsets_(columns + store_margin), factors_(2 * (columns + store_margin)) {
  int32_t* const offsets = offsets_.data();
  float* const multipliers = factors_.data();
  float* const biases = multipliers + columns + store_margin;
  plan_ = {.offsets = offsets,
           .multipliers = multipliers,
           .row_multipliers = to.row_multipliers,
           .biases = biases,
           .rounds = to.rounding.has_value(),
           .residual = to.residual,
           .has_byte_residual = to.residual_coding.has_value(),
           .residual_coding = to.residual_coding.value_or(ScaledCoding()),
           .residual_stride = columns,
           .activation = to.activation,
           .bounds = bounds_of(to.coding),
           .coding = to.coding,
           .dtype = to.dtype,
           .data = to.data,
           .stride = to.stride};
  const float scale = fold_scales(to);
  spread(to.integer_bias, 0, columns, offsets);
  spread(to.multipliers, 1.0F, columns, multipliers);
  spread(to.bias, 0.0F, columns, biases);
  vectorized([=] {
    for (int64_t column = 0; column < columns; ++column) {
      offsets[column] -= source_zero * (weight_sums == nullptr ? 1 : weight_sums[column]);
      multipliers[column] /= scale;
      biases[column] /= scale;
    }
  });
}

float SumStore::fold_scales(const IntegerDestination& to) {
  using Kind = Activation::Kind;
  const Activation& activation = to.activation;
  float scale = size_of(to.dtype) == 1 ? to.coding.scale : 1;
  // Rounding keeps the order of values, so it may as well come before these two.
  const bool is_bound =
      activation.kind == Kind::relu || (activation.kind == Kind::clip && activation.alpha <= activation.beta);
  if (is_bound && size_of(to.dtype) == 1 && scale > 0) {
    const auto level = [&, whole = plan_.bounds](float value) {
      return std::clamp(std::nearbyint(value / scale), whole.low, whole.high);
    };
    plan_.bounds = activation.kind == Kind::relu
                       ? StorePlan::Bounds{0, plan_.bounds.high}
                       : StorePlan::Bounds{level(activation.alpha), level(activation.beta)};
    plan_.activation = {};
  }
  if (plan_.activation.kind != Kind::none) plan_.activation_scale = 1 / std::exchange(scale, 1);
  plan_.residual_scale = to.residual_coding.value_or(ScaledCoding()).scale / scale;
  if (!to.rounding) return scale;
  plan_.rounding = bounds_of(*to.rounding);
  plan_.rounding_scale = to.rounding->scale / scale;
  return to.rounding->scale;
}

}  // namespace mx
