#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/math.h"
#include "update.h"

namespace mx {
namespace {

struct RootMeanSquare : CommonSettings {
  float gamma1 = 0.95F;
  float epsilon = 1e-8F;
  float clip_weights = -1;

  void leading_fields(Fields& f) {
    rate_field(f);
    f("gamma1", gamma1, "The part of the moving averages that is kept in each step.");
  }
  void trailing_fields(Fields& f) {
    f("epsilon", epsilon, "Added under the root.");
    gradient_fields(f);
    f("clip_weights", clip_weights, "Largest magnitude of an element of the result; negative for no limit.");
  }
};

struct RmsProp : RootMeanSquare {
  static constexpr StateNames<1> state_names{"n"};

  void fields(Fields& f) {
    leading_fields(f);
    trailing_fields(f);
  }
  template <class T>
  T step(T weight, T raw_gradient, T& mean_square) const {
    const T gradient = decayed(raw_gradient, weight);
    mean_square = blend(mean_square, gradient * gradient, gamma1);
    return clipped(weight - (lr * gradient / std::sqrt(mean_square + epsilon)), clip_weights);
  }
};

struct CenteredRmsProp : RootMeanSquare {
  static constexpr StateNames<3> state_names{"n", "g", "delta"};
  float gamma2 = 0.9F;

  void fields(Fields& f) {
    leading_fields(f);
    f("gamma2", gamma2, "The part of `delta` that is kept in each step.");
    trailing_fields(f);
  }
  template <class T>
  T step(T weight, T raw_gradient, T& mean_square, T& mean, T& delta) const {
    const T gradient = decayed(raw_gradient, weight);
    mean_square = blend(mean_square, gradient * gradient, gamma1);
    mean = blend(mean, gradient, gamma1);
    // Under a steady gradient, rounding can take the difference below zero.
    const T variance = std::max(mean_square - (mean * mean), T{0});
    delta = (gamma2 * delta) - (lr * gradient / std::sqrt(variance + epsilon));
    return clipped(weight + delta, clip_weights);
  }
};

struct AdaGrad : CommonSettings {
  static constexpr StateNames<1> state_names{"history"};
  float epsilon = 1e-7F;

  void fields(Fields& f) {
    rate_field(f);
    f("epsilon", epsilon, "Added under the root.");
    gradient_fields(f);
  }
  template <class T>
  T step(T weight, T raw_gradient, T& history) const {
    const T gradient = scaled(raw_gradient);
    history += gradient * gradient;
    return weight - (lr * ((gradient / std::sqrt(history + epsilon)) + (wd * weight)));
  }
};

struct GroupAdaGrad : CommonSettings {
  float epsilon = 1e-5F;

  void fields(Fields& f) {
    rate_field(f);
    rescale_field(f);
    clip_field(f);
    f("epsilon", epsilon, "Added under the root.");
  }
  void ports(Ports& p) const {
    p.input("weight", "Pass it as the output too, to update it in place.");
    p.input("grad", "The gradient of the weight.");
    p.input("history", "One sum for each row, of shape (row, 1) or (row,); updated in place.").mutated();
  }
  void infer(Inference& io) const {
    io.same_shape(2);
    const int64_t rows = io.shape(0, 2, "(row, column)")[0];
    io.expect_input(2, io.partial_input(2).rank() == 1 ? Shape{rows} : Shape{rows, 1});
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const int64_t columns = call.in[0].shape[1];
    if (columns == 0) return;
    parallel_each(call.in[0].shape[0], 3 * columns, [&](int64_t row) {
      const T* weight = call.input<T>(0) + (row * columns);
      const T* gradient = call.input<T>(1) + (row * columns);
      T* output = call.output<T>(0) + (row * columns);
      double squares = 0;
      for (int64_t column = 0; column < columns; ++column)
        squares += scaled(gradient[column]) * scaled(gradient[column]);
      T& history = call.mutated<T>(2)[row];
      history += static_cast<T>(squares / static_cast<double>(columns));
      const T rate = lr / std::sqrt(history + epsilon);
      for (int64_t column = 0; column < columns; ++column)
        output[column] = weight[column] - (rate * scaled(gradient[column]));
    });
  }
};

struct Ftrl : CommonSettings {
  static constexpr StateNames<2> state_names{"z", "n"};
  float lamda1 = 0.01F;
  float beta = 1;

  void fields(Fields& f) {
    rate_field(f);
    f("lamda1", lamda1, "Strength of the L1 penalty.");
    f("beta", beta, "Added to the root of `n`.");
    gradient_fields(f);
  }
  template <class T>
  T step(T weight, T raw_gradient, T& z, T& squares) const {
    const T gradient = scaled(raw_gradient);
    const T old_root = std::sqrt(squares);
    squares += gradient * gradient;
    const T root = std::sqrt(squares);
    z += gradient - ((root - old_root) * weight / lr);
    const T shrunk = ((math::sign(z) * lamda1) - z) / (((beta + root) / lr) + wd);
    return std::abs(z) <= lamda1 ? 0 : shrunk;
  }
};

struct Ftml : CommonSettings {
  static constexpr StateNames<3> state_names{"d", "v", "z"};
  float beta1 = 0.6F;
  float beta2 = 0.999F;
  double epsilon = 1e-8;
  int64_t steps = 1;
  double divisor_scale = 1;
  double variance_scale = 1;

  void fields(Fields& f) {
    rate_field(f);
    f("beta1", beta1, "The part of `z` that is kept in each step.").at_least(0).at_most(1);
    f("beta2", beta2, "The part of `v` that is kept in each step.").at_least(0).at_most(1);
    f("epsilon", epsilon, "Added to the root of `v`.");
    f("t", steps, "The number of this step, from 1.").required().at_least(1);
    decay_field(f);
    rescale_field(f);
    clip_field(f, "clip_grad");
  }
  void validate() {
    divisor_scale = (1 - std::pow(double{beta1}, steps)) / lr;
    variance_scale = 1 / (1 - std::pow(double{beta2}, steps));
  }
  template <class T>
  T step(T weight, T raw_gradient, T& divisor, T& variance, T& z) const {
    const T gradient = decayed(raw_gradient, weight);
    variance = blend(variance, gradient * gradient, beta2);
    const T old_divisor = divisor;
    divisor = T(divisor_scale) * (std::sqrt(T(variance_scale) * variance) + T(epsilon));
    z = blend(z, gradient, beta1) - ((divisor - (beta1 * old_divisor)) * weight);
    return -z / divisor;
  }
};

const Family family([] {
  declare("rmsprop_update",
          "One step of RMSProp: `weight - lr * grad / sqrt(n + epsilon)`, where `n` averages the squared "
          "gradient.",
          Update<RmsProp>());
  declare("rmspropalex_update",
          "One step of centred RMSProp with momentum, which divides by the gradient's standard deviation.",
          Update<CenteredRmsProp>());
  declare("_sparse_adagrad_update",
          "One step of AdaGrad: `weight - lr * (grad / sqrt(history + epsilon) + wd * weight)`.",
          Update<AdaGrad>());
  declare<GroupAdaGrad>("_contrib_group_adagrad_update", "One step of AdaGrad with one rate for each row.")
      .in_place();
  declare("ftrl_update", "One step of Follow the Regularised Leader.", Update<Ftrl>())
      .aliases({"_sparse_ftrl_update"});
  declare("ftml_update", "One step of Follow the Moving Leader.", Update<Ftml>());
});

}  // namespace
}  // namespace mx
