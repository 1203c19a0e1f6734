#include "mx/kernels/convert.h"
#include "mx/kernels/math.h"
#include "update.h"

namespace mx {
namespace {

struct Sgd : CommonSettings {
  static constexpr StateNames<0> state_names{};

  void own_fields(Fields& /*f*/) {}
  void fields(Fields& f) {
    rate_field(f);
    gradient_fields(f);
    lazy_field(f);
  }
  template <class T>
  T step(T weight, T gradient) const {
    return weight - (lr * (scaled(gradient) + (wd * weight)));
  }
};

struct WithMomentum : CommonSettings {
  static constexpr StateNames<1> state_names{"mom"};
  float momentum = 0;

  void own_fields(Fields& f) { f("momentum", momentum, "The part of `mom` that is kept in each step."); }
  void momentum_fields(Fields& f) {
    rate_field(f);
    own_fields(f);
    gradient_fields(f);
  }
};

struct SgdMomentum : WithMomentum {
  void fields(Fields& f) {
    momentum_fields(f);
    lazy_field(f);
  }
  template <class T>
  T step(T weight, T gradient, T& velocity) const {
    velocity = (momentum * velocity) - (lr * (scaled(gradient) + (wd * weight)));
    return weight + velocity;
  }
};

struct Nesterov : WithMomentum {
  void fields(Fields& f) { momentum_fields(f); }
  template <class T>
  T step(T weight, T gradient, T& velocity) const {
    const T descent = lr * (scaled(gradient) + (wd * weight));
    velocity = (momentum * velocity) - descent;
    return weight + ((momentum * velocity) - descent);
  }
};

struct SignSgd : CommonSettings {
  static constexpr StateNames<0> state_names{};

  void fields(Fields& f) {
    rate_field(f);
    gradient_fields(f);
  }
  template <class T>
  T step(T weight, T gradient) const {
    return weight - (lr * (math::sign(gradient) + (wd * weight)));
  }
};

struct Signum : WithMomentum {
  float wd_lh = 0;

  void fields(Fields& f) {
    momentum_fields(f);
    f("wd_lh", wd_lh, "Weight decay that bypasses `mom`.");
  }
  template <class T>
  T step(T weight, T gradient, T& velocity) const {
    velocity = blend(velocity, -(scaled(gradient) + (wd * weight)), momentum);
    return weight + (lr * (math::sign(velocity) - (wd_lh * weight)));
  }
};

/// Applies `Rule` to many weights, each with a learning rate and a weight decay of its own.
template <class Rule>
struct MultiUpdate : WeightList {
  MultiUpdate(bool with_master, bool is_preloaded) : WeightList{Rule::state_names, with_master, true} {
    if (is_preloaded) extras = {"lrs", "wds"};
    has_extras_per_weight = true;
  }

  void fields(Fields& f) {
    if (extras.empty()) {
      f("lrs", rates, "The learning rate of each weight.").required();
      f("wds", decays, "The weight decay of each weight.").required();
    }
    rule.own_fields(f);
    rule.rescale_field(f);
    rule.clip_field(f);
    count_field(f, "num_weights");
  }

  void validate() const {
    if (!extras.empty()) return;
    check_length("lrs", rates.size());
    check_length("wds", decays.size());
  }

  void run(const KernelCall& call) const {
    const ReadAs<float> lrs(extras.empty() ? view_of(rates.data()) : call.in[first_extra()]);
    const ReadAs<float> wds(extras.empty() ? view_of(decays.data()) : call.in[first_extra() + 1]);
    for (int weight = 0; weight < weight_count; ++weight) {
      Rule own = rule;
      own.lr = lrs[weight];
      own.wd = wds[weight];
      update(own, arrays(call, weight));
    }
  }

  Rule rule;
};

const Family family([] {
  declare("sgd_update", "One step of gradient descent: `weight - lr * (grad + wd * weight)`.", Update<Sgd>())
      .aliases({"_sparse_sgd_update"});
  declare(
      "sgd_mom_update",
      "One step with momentum: `mom = momentum * mom - lr * (grad + wd * weight)`, giving `weight + mom`.",
      Update<SgdMomentum>())
      .aliases({"_sparse_sgd_mom_update"});
  declare("nag_mom_update", "One step with Nesterov momentum, which looks one step ahead along `mom`.",
          Update<Nesterov>());
  declare("signsgd_update",
          "One step by the sign of the gradient: `weight - lr * (sign(grad) + wd * weight)`.",
          Update<SignSgd>());
  declare("signum_update", "One step by the sign of a moving average of the gradient.", Update<Signum>());

  declare("mp_sgd_update", "`sgd_update` on a float32 copy of the weight.", Update<Sgd>(true));
  declare("mp_sgd_mom_update", "`sgd_mom_update` on a float32 copy of the weight.",
          Update<SgdMomentum>(true));
  declare("mp_nag_mom_update", "`nag_mom_update` on a float32 copy of the weight.", Update<Nesterov>(true));

  declare("multi_sgd_update", "`sgd_update` for many weights.", MultiUpdate<Sgd>(false, false));
  declare("multi_sgd_mom_update", "`sgd_mom_update` for many weights.",
          MultiUpdate<SgdMomentum>(false, false));
  declare("multi_mp_sgd_update", "`mp_sgd_update` for many weights.", MultiUpdate<Sgd>(true, false));
  declare("multi_mp_sgd_mom_update", "`mp_sgd_mom_update` for many weights.",
          MultiUpdate<SgdMomentum>(true, false));

  declare("preloaded_multi_sgd_update", "`multi_sgd_update` with `lrs` and `wds` as the last two inputs.",
          MultiUpdate<Sgd>(false, true));
  declare("preloaded_multi_sgd_mom_update",
          "`multi_sgd_mom_update` with `lrs` and `wds` as the last two inputs.",
          MultiUpdate<SgdMomentum>(false, true));
  declare("preloaded_multi_mp_sgd_update",
          "`multi_mp_sgd_update` with `lrs` and `wds` as the last two inputs.", MultiUpdate<Sgd>(true, true));
  declare("preloaded_multi_mp_sgd_mom_update",
          "`multi_mp_sgd_mom_update` with `lrs` and `wds` as the last two inputs.",
          MultiUpdate<SgdMomentum>(true, true));
});

}  // namespace
}  // namespace mx
