#include <cmath>

#include "mx/kernels/convert.h"
#include "update.h"

namespace mx {
namespace {

/// Moving averages of the gradient and of its square.
struct AdamMoments : CommonSettings {
  static constexpr StateNames<2> state_names{"mean", "var"};
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;

  void moment_fields(Fields& f) {
    f("beta1", beta1, "The part of `mean` that is kept in each step.");
    f("beta2", beta2, "The part of `var` that is kept in each step.");
    f("epsilon", epsilon, "Added to the root of `var`.");
  }
  template <class T>
  void track(T gradient, T& mean, T& variance) const {
    mean = blend(mean, gradient, beta1);
    variance = blend(variance, gradient * gradient, beta2);
  }
};

struct Adam : AdamMoments {
  void fields(Fields& f) {
    rate_field(f);
    moment_fields(f);
    gradient_fields(f);
    lazy_field(f);
  }
  template <class T>
  T step(T weight, T gradient, T& mean, T& variance) const {
    track(decayed(gradient, weight), mean, variance);
    return weight - (lr * mean / (std::sqrt(variance) + epsilon));
  }
};

struct AdamW : AdamMoments {
  float eta = 1;

  template <class T>
  T step(T weight, T gradient, T& mean, T& variance) const {
    track(scaled(gradient), mean, variance);
    return weight - (eta * ((lr * mean / (std::sqrt(variance) + epsilon)) + (wd * weight)));
  }
};

struct AdamWUpdate : WeightList {
  AdamWUpdate(bool with_master, bool for_many)
      : WeightList{AdamW::state_names, with_master, for_many, {"rescale_grad"}} {}

  void fields(Fields& f) {
    if (is_variadic) {
      f("lrs", rates, "The learning rate of each weight.").required();
      rule.moment_fields(f);
      f("wds", decays, "The weight decay of each weight.").required();
      f("etas", etas, "For each weight, a factor on the whole step.").required();
    } else {
      rule.rate_field(f);
      rule.moment_fields(f);
      rule.decay_field(f);
      f("eta", rule.eta, "A factor on the whole step.").required();
    }
    rule.clip_field(f);
    if (is_variadic) count_field(f, "num_weights");
  }

  void validate() {
    if (!is_variadic) {
      rates = {rule.lr};
      decays = {rule.wd};
      etas = {rule.eta};
    }
    check_length("lrs", rates.size());
    check_length("wds", decays.size());
    check_length("etas", etas.size());
  }

  void run(const KernelCall& call) const {
    AdamW own = rule;
    own.rescale_grad = ReadAs<float>(call.in.back())[0];
    for (int weight = 0; weight < weight_count; ++weight) {
      const UpdateArrays operands = arrays(call, weight);
      own.lr = rates[weight];
      own.wd = decays[weight];
      own.eta = etas[weight];
      if (std::isfinite(own.rescale_grad) && own.rescale_grad != 0) {
        update(own, operands);
      } else {
        copy(operands.weight, operands.output);
      }
    }
  }

  AdamW rule;
  std::vector<float> etas;
};

/// The first half of LAMB: its result is a direction, not a weight.
struct LambDirection : AdamMoments {
  LambDirection() { epsilon = 1e-6F; }

  void correction_field(Fields& f) {
    f("bias_correction", bias_correction, "Make up for the averages having started at zero.");
  }

  void count_steps(int64_t steps) {
    if (!bias_correction) return;
    require(steps >= 1, "with bias_correction, steps are counted from 1, not from ", steps);
    mean_scale = 1 / (1 - std::pow(double{beta1}, steps));
    variance_scale = 1 / (1 - std::pow(double{beta2}, steps));
  }

  template <class T>
  T step(T weight, T gradient, T& mean, T& variance) const {
    track(scaled(gradient), mean, variance);
    return (T(mean_scale) * mean / (std::sqrt(T(variance_scale) * variance) + epsilon)) + (wd * weight);
  }

  void write(const UpdateArrays& arrays, const View& direction) const {
    update(*this, {arrays.precise_weight(), arrays.gradient, direction, arrays.states});
  }

  bool bias_correction = true;
  double mean_scale = 1;
  double variance_scale = 1;
};

/// The second half: a step along the direction, as long as the rate times the weight's norm.
struct LambStep {
  static constexpr StateNames<0> state_names{};
  float lower_bound = -1;
  float upper_bound = -1;
  double rate = 0;

  void bound_fields(Fields& f) {
    f("lower_bound", lower_bound, "The weight's norm counts as at least this; negative for no limit.");
    f("upper_bound", upper_bound, "The weight's norm counts as at most this; negative for no limit.");
  }

  LambStep scaled(float lr, double weight_norm, double direction_norm) const {
    if (lower_bound >= 0) weight_norm = std::max<double>(weight_norm, lower_bound);
    if (upper_bound >= 0) weight_norm = std::min<double>(weight_norm, upper_bound);
    return {.rate = weight_norm == 0 || direction_norm == 0 ? lr : lr * weight_norm / direction_norm};
  }

  template <class T>
  T step(T weight, T direction) const {
    return weight - (T(rate) * direction);
  }
};

struct LambPhase1 : WeightList {
  explicit LambPhase1(bool with_master) : WeightList{LambDirection::state_names, with_master} {
    if (has_master) output_dtype = DType::float32;
  }

  void fields(Fields& f) {
    rule.moment_fields(f);
    f("t", steps, "The number of this step, from 1.").required();
    rule.correction_field(f);
    rule.decay_field(f).required();
    rule.rescale_field(f);
    rule.clip_field(f);
  }
  void validate() { rule.count_steps(steps); }
  void run(const KernelCall& call) const { rule.write(arrays(call, 0), call.out[0]); }

  LambDirection rule;
  int64_t steps = 1;
};

struct LambPhase2 {
  bool has_master = false;
  float lr = 0;
  LambStep rule;

  void fields(Fields& f) {
    f("lr", lr, "Learning rate.").required();
    rule.bound_fields(f);
  }

  void ports(Ports& p) const {
    p.input("weight", "Pass it as the output too, to update it in place.");
    p.input("g", "The result of the first phase.");
    p.input("r1", "The norm of the weight.");
    p.input("r2", "The norm of `g`.");
    if (has_master) p.input("weight32", "The weight in float32, updated in place.").mutated();
  }

  void infer(Inference& io) const {
    io.same_shape(2);
    if (has_master) io.expect_input(4, io.partial_input(0));
    for (const int norm : {2, 3}) {
      if (!io.partial_input(norm).is_known()) io.expect_input(norm, {1});
      require(io.shape(norm).elements() == 1, io.input_name(norm), " has shape ", io.shape(norm),
              ", but must have one element");
    }
  }

  void infer_dtypes(Inference& io) const {
    require_floating(io, 0);
    for (int input = 1; input < io.input_count(); ++input)
      io.expect_dtype(input, has_master ? DType::float32 : io.dtype(0));
    io.set_output_dtype(0, io.dtype(0));
  }

  void run(const KernelCall& call) const {
    UpdateArrays arrays{call.in[0], call.in[1], call.out[0]};
    if (has_master) arrays.master = call.in[4];
    update(rule.scaled(lr, ReadAs<double>(call.in[2])[0], ReadAs<double>(call.in[3])[0]), arrays);
  }
};

struct MultiLamb : WeightList {
  explicit MultiLamb(bool with_master) : WeightList{LambDirection::state_names, with_master, true} {}

  void fields(Fields& f) {
    f("learning_rates", rates, "The learning rate of each weight.").required();
    first_phase.moment_fields(f);
    f("wds", decays, "The weight decay of each weight.").required();
    first_phase.rescale_field(f);
    second_phase.bound_fields(f);
    first_phase.clip_field(f);
    first_phase.correction_field(f);
    f("step_count", steps, "For each weight, the number of this step, from 1.").required();
    count_field(f, "num_tensors");
  }

  void validate() {
    check_length("learning_rates", rates.size());
    check_length("wds", decays.size());
    check_length("step_count", steps.size());
    first_phase.count_steps(std::ranges::min(steps));
  }

  void run(const KernelCall& call) const {
    for (int weight = 0; weight < weight_count; ++weight) {
      const UpdateArrays operands = arrays(call, weight);
      const ScratchView direction(operands.weight.shape, compute_dtype(operands.precise_weight().dtype));
      LambDirection own = first_phase;
      own.wd = decays[weight];
      own.count_steps(steps[weight]);
      own.write(operands, direction);
      const double weight_norm = std::sqrt(sum_of_squares(operands.precise_weight()));
      update(second_phase.scaled(rates[weight], weight_norm, std::sqrt(sum_of_squares(direction))),
             {operands.weight, direction.reshaped(direction.shape), operands.output, {}, operands.master});
    }
  }

  LambDirection first_phase;
  LambStep second_phase;
  Dims steps;
};

const Family family([] {
  declare("adam_update",
          "One step of Adam: `weight - lr * mean / (sqrt(var) + epsilon)`. The caller folds bias correction "
          "into `lr`.",
          Update<Adam>())
      .aliases({"_sparse_adam_update"});

  declare("_adamw_update",
          "One step of Adam with decoupled weight decay. Nothing changes if `rescale_grad` is zero or not "
          "finite.",
          AdamWUpdate(false, false));
  declare("_mp_adamw_update", "`_adamw_update` on a float32 copy of the weight.", AdamWUpdate(true, false));
  declare("_multi_adamw_update",
          "`_adamw_update` for many weights, with one `rescale_grad` as the last input.",
          AdamWUpdate(false, true));
  declare("_multi_mp_adamw_update",
          "`_mp_adamw_update` for many weights, with one `rescale_grad` as the last input.",
          AdamWUpdate(true, true));

  declare("lamb_update_phase1", "The direction of a LAMB step: `mean / (sqrt(var) + epsilon) + wd * weight`.",
          LambPhase1(false));
  declare("mp_lamb_update_phase1", "`lamb_update_phase1` from a float32 copy of the weight, in float32.",
          LambPhase1(true));
  declare<LambPhase2>("lamb_update_phase2",
                      "A LAMB step: `weight - lr * r1 / r2 * g`. The ratio is 1 if either norm is zero.")
      .in_place();
  declare("mp_lamb_update_phase2", "`lamb_update_phase2` on a float32 copy of the weight.",
          LambPhase2{.has_master = true})
      .in_place();
  declare("_multi_lamb_update",
          "Both phases of LAMB for many weights, each with its gradient, mean and variance.",
          MultiLamb(false));
  declare("_multi_mp_lamb_update", "`_multi_lamb_update` on float32 copies of the weights.", MultiLamb(true));
});

}  // namespace
}  // namespace mx
