#pragma once

#include "exponentials.h"

namespace mx {
namespace {

/// Vectors on their way to a Destination.
template <int rows, int vectors>
struct Block {
  Vector values[rows][vectors];

  template <class Body>
  MX_INLINE static void for_each(const Body& body) {
    unrolled<rows>([&](int row)
                       MX_INLINE { unrolled<vectors>([&](int vector) MX_INLINE { body(row, vector); }); });
  }

  template <class Function>
  MX_INLINE void map(const Function& function) {
    for_each([&](int row, int vector) MX_INLINE { values[row][vector] = function(values[row][vector]); });
  }

  // The comparisons let NaN through.
  MX_INLINE void activate(const Activation& activation) {
    const Vector alpha = splat(activation.alpha);
    const Vector beta = splat(activation.beta);
    switch (activation.kind) {
      case Activation::Kind::none: break;
      case Activation::Kind::relu:
        map([](Vector x) MX_INLINE { return larger_or_second(Vector{}, x); });
        break;
      case Activation::Kind::leaky_relu:
        map([&](Vector x) MX_INLINE { return x > 0 ? x : x * alpha; });
        break;
      case Activation::Kind::clip:
        map([&](Vector x) MX_INLINE { return smaller_or_second(beta, larger_or_second(alpha, x)); });
        break;
      case Activation::Kind::hard_swish:
        map([&](Vector x) MX_INLINE {
          const Vector gate =
              smaller_or_second(splat(1), larger_or_second(Vector{}, (x * (1.0F / 6)) + 0.5F));
          return (x * alpha * gate) + beta;
        });
        break;
      case Activation::Kind::silu:
      case Activation::Kind::gelu: {
        // A copy, so that the values may stay in registers in the other cases.
        static_assert(rows * vectors <= most_activated_vectors);
        Vector copy[rows * vectors];
        for_each([&](int row, int vector)
                     MX_INLINE { copy[(row * vectors) + vector] = values[row][vector]; });
        (activation.kind == Activation::Kind::silu ? apply_silu : apply_gelu)(copy, rows * vectors);
        for_each([&](int row, int vector)
                     MX_INLINE { values[row][vector] = copy[(row * vectors) + vector]; });
      }
    }
  }

  /// `target_of(row)` numbers the rows in `to`, and `last` is the access to each row's last vector.
  template <class Targets, class Access>
  MX_INLINE void store(const Destination& to, int64_t column, const Targets& target_of, const Access& last) {
    last.simplified([&](const auto& access) MX_INLINE {
      const auto load = [&](const float* from, int vector) MX_INLINE {
        from += column + (vector * lanes);
        return vector + 1 == vectors ? access.load(from) : AllLanes::load(from);
      };
      if (const float* bias = to.bias)
        for_each([&](int row, int vector) MX_INLINE { values[row][vector] += load(bias, vector); });
      if (const float* residual = to.residual) {
        for_each([&](int row, int vector) MX_INLINE {
          values[row][vector] += load(residual + (target_of(row) * to.residual_stride), vector);
        });
      }
      if (const float* slopes = to.slopes) [[unlikely]] {
        for_each([&](int row, int vector) MX_INLINE {
          Vector& x = values[row][vector];
          x = x > 0 ? x : x * load(slopes, vector);
        });
      }
    });
    activate(to.activation);
    float* const data = to.data + column;
    const int64_t stride = to.stride;
    last.simplified([&](const auto& access) MX_INLINE {
      unrolled<rows>([&](int row) MX_INLINE {
        float* const target = data + (target_of(row) * stride);
        unrolled<vectors - 1>(
            [&](int vector) MX_INLINE { AllLanes::store(target + (vector * lanes), values[row][vector]); });
        access.store(target + ((vectors - 1) * lanes), values[row][vectors - 1]);
      });
    });
  }
};

}  // namespace
}  // namespace mx
