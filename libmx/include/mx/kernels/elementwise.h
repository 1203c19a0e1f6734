#pragma once

#include <span>
#include <utility>

#include "mx/common/tensor.h"
#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"

namespace mx {

/// The most inputs that an elementwise function may have.
inline constexpr int most_elementwise_inputs = 4;

/// One elementwise function as contiguous loops, one for each type that arithmetic is done in.
struct ElementLoops {
  using Loop = void (*)(const void* const* inputs, void* output, int64_t count);

  Loop float32 = nullptr;
  Loop float64 = nullptr;
  Loop int64 = nullptr;  ///< Null if the function makes fractions: integers then go through float64.
  /// Optional. They spare arrays of this dtype the way through int64.
  Loop int32 = nullptr;
  Loop uint8 = nullptr;
};

/// `output = function(inputs...)` with broadcasting, conversion of dtypes, and threads.
/// Arithmetic is done in the compute dtype of `precision`. `output` may be one of the inputs.
void map_elements(const ElementLoops& loops, std::span<const View> inputs, const View& output,
                  DType precision);

namespace detail {

template <class T, size_t>
using Repeated = T;

template <class T, class Result>
T as_element(Result result) {
  if constexpr (std::is_same_v<Result, bool> && std::is_same_v<T, float>) {
    // The compiler would not vectorise a conversion.
    return std::bit_cast<float>(-int32_t{result} & std::bit_cast<int32_t>(1.0F));
  } else {
    return static_cast<T>(result);
  }
}

template <class Function, class T, size_t... input>
void element_loop(const void* const* inputs, void* output, int64_t count) {
  const std::array<const T*, sizeof...(input)> from = {static_cast<const T*>(inputs[input])...};
  vectorized_for<std::conditional_t<sizeof(T) == 1, float, T>>([from, to = static_cast<T*>(output), count] {
#pragma omp simd
    for (int64_t index = 0; index < count; ++index)
      to[index] = as_element<T>(Function()(from[input][index]...));
  });
}

template <class Function, size_t... input>
constexpr ElementLoops element_loops(std::index_sequence<input...> /*inputs*/) {
  ElementLoops loops{element_loop<Function, float, input...>, element_loop<Function, double, input...>};
  if constexpr (std::is_integral_v<std::invoke_result_t<Function, Repeated<int64_t, input>...>>) {
    loops.int64 = element_loop<Function, int64_t, input...>;
  }
  return loops;
}

}  // namespace detail

/// The loops of a generic lambda without captures, whose `arity` parameters have one type.
template <size_t arity, class Function>
constexpr ElementLoops element_loops(Function /*function*/) {
  static_assert(arity <= most_elementwise_inputs);
  return detail::element_loops<Function>(std::make_index_sequence<arity>());
}

/// `element_loops` and the optional loops, for a function that gives the low bits of its result in int64.
template <size_t arity = 2, class Function>
constexpr ElementLoops loops_of_every_width(Function function) {
  ElementLoops loops = element_loops<arity>(function);
  [&]<size_t... input>(std::index_sequence<input...>) {
    loops.int32 = detail::element_loop<Function, int32_t, input...>;
    loops.uint8 = detail::element_loop<Function, uint8_t, input...>;
  }(std::make_index_sequence<arity>());
  return loops;
}

}  // namespace mx
