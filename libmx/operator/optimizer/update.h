#pragma once

#include "floating.h"
#include "mx/kernels/vectorize.h"
#include "mx/operator/declare.h"

/// \file
/// An optimizer is a rule for one element: `T step(T weight, T gradient, T&... states)` gives the new
/// weight, and `state_names` lists the states. One driver adds threads, dtypes and master weights.

namespace mx {

inline constexpr size_t most_states = 3;

/// The arrays of one weight. All have as many elements; `output` may be `weight`.
struct UpdateArrays {
  View weight;
  View gradient;
  View output;
  SmallVector<View, most_states> states;
  /// A float32 copy of the weight, which is read in its place and also gets the result.
  std::optional<View> master;

  /// The weight at its best precision.
  const View& precise_weight() const { return master ? *master : weight; }
};

/// A run of elements of each array, as float or double.
struct UpdateTile {
  const void* weight = nullptr;
  const void* gradient = nullptr;
  void* output = nullptr;
  std::array<void*, most_states> states{};
  int64_t count = 0;
};

/// Calls `loop` on all tiles, side by side, and converts those that are not of dtype `compute`.
void for_each_tile(const UpdateArrays& arrays, DType compute, FunctionRef<void(const UpdateTile&)> loop);

/// The sum of `term(tile, count)` over tiles of `array`. It does not depend on the number of threads.
double sum_tiles(const View& array, FunctionRef<double(const double*, int64_t)> term);
double sum_of_squares(const View& array);

namespace detail {

template <class T, class Rule, size_t... state>
void update_as(const Rule& rule, const UpdateArrays& arrays, std::index_sequence<state...> /*states*/) {
  for_each_tile(arrays, dtype_of<T>, [&](const UpdateTile& tile) {
    vectorized_for<T>([rule, tile] {
      const auto* weight = static_cast<const T*>(tile.weight);
      const auto* gradient = static_cast<const T*>(tile.gradient);
      auto* output = static_cast<T*>(tile.output);
#pragma omp simd
      for (int64_t index = 0; index < tile.count; ++index)
        output[index] =
            rule.step(weight[index], gradient[index], static_cast<T*>(tile.states[state])[index]...);
    });
  });
}

}  // namespace detail

/// Applies `rule` to every element in one pass.
template <class Rule>
void update(const Rule& rule, const UpdateArrays& arrays) {
  constexpr auto states = std::make_index_sequence<Rule::state_names.size()>();
  if (arrays.precise_weight().dtype == DType::float64) return detail::update_as<double>(rule, arrays, states);
  detail::update_as<float>(rule, arrays, states);
}

template <size_t count>
using StateNames = std::array<const char*, count>;

/// `x` within [-bound, bound]. A negative bound means none.
template <class T>
T clipped(T x, float bound) {
  const T limit = bound < 0 ? std::numeric_limits<T>::infinity() : bound;
  const T capped = x > limit ? limit : x;
  return capped < -limit ? -limit : capped;
}

/// The average that keeps the part `decay` of `old`.
template <class T>
T blend(T old, T fresh, float decay) {
  return (decay * old) + ((T{1} - decay) * fresh);
}

/// The settings that most rules share.
struct CommonSettings {
  float lr = 0;
  float wd = 0;
  float rescale_grad = 1;
  float clip_gradient = -1;

  void rate_field(Fields& f);
  Field& decay_field(Fields& f);
  void rescale_field(Fields& f);
  void clip_field(Fields& f, const char* name = "clip_gradient");
  /// wd, rescale_grad and clip_gradient.
  void gradient_fields(Fields& f);
  static void lazy_field(Fields& f);

  template <class T>
  T scaled(T gradient) const {
    return clipped(rescale_grad * gradient, clip_gradient);
  }
  /// For rules that clip after they have added the weight decay.
  template <class T>
  T decayed(T gradient, T weight) const {
    return clipped((rescale_grad * gradient) + (wd * weight), clip_gradient);
  }
};

/// The operands of an optimizer: for each weight, the weight, its gradient, its states and perhaps its
/// master copy; then any extras. There is one output for each weight.
struct WeightList {
  std::span<const char* const> states;
  bool has_master = false;
  bool is_variadic = false;
  SmallVector<const char*, 2> extras;
  int weight_count = 1;
  bool has_extras_per_weight = false;   ///< Otherwise each extra is one number.
  DType output_dtype = DType::unknown;  ///< If it is not that of the weight.
  std::vector<float> rates;             ///< These two are for operators that list them for each weight.
  std::vector<float> decays;

  int inputs_per_weight() const { return 2 + static_cast<int>(states.size()) + (has_master ? 1 : 0); }
  int first_extra() const { return weight_count * inputs_per_weight(); }

  void count_field(Fields& f, const char* name);
  /// Fails unless the setting `name` has one entry for each weight.
  void check_length(const char* name, size_t length) const;

  void ports(Ports& p) const;
  void infer(Inference& io) const;
  void infer_dtypes(Inference& io) const;
  UpdateArrays arrays(const KernelCall& call, int weight) const;
};

/// The operator that applies `Rule` to one weight.
template <class Rule>
struct Update : WeightList {
  explicit Update(bool with_master = false) : WeightList{Rule::state_names, with_master} {}

  void fields(Fields& f) { rule.fields(f); }
  void validate() {
    if constexpr (requires { rule.validate(); }) rule.validate();
  }
  void run(const KernelCall& call) const { update(rule, arrays(call, 0)); }

  Rule rule;
};

}  // namespace mx
