// An elementwise operator that uses libmx's own exp and log1p. With those of std, the loop would not
// vectorise.

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

struct Softplus {
  template <class T>
  void compute(const KernelCall& call) const {
    const T* x = call.input<T>(0);
    T* y = call.output<T>(0);
    // In this form, exp cannot overflow.
    call.for_each(call.in[0].elements(), [=](int64_t i) {
      y[i] = mx::math::maximum<T>(x[i], 0) + mx::math::log1p(mx::math::exp(-std::abs(x[i])));
    });
  }

  Value gradient(const Grad& g) const { return g.dy * call("sigmoid", {g.x}); }
};

const Family family([] { declare<Softplus>("Softplus", "log(1 + exp(x)) of each element."); });

}  // namespace
