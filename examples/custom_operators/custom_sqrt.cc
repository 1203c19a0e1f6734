// An elementwise operator that switches on the dtype, with a gradient built from other operators.

#include <cmath>

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

struct CustomSqrt {
  void ports(Ports& p) const {
    p.input("data", "Numbers of zero or more.");
    p.output("output").in_place();
  }

  void run(const KernelCall& call) const {
    switch (call.in[0].dtype) {
      case DType::float32: return roots<float>(call);
      case DType::float64: return roots<double>(call);
      default: fail("it takes float32 or float64, not ", call.in[0].dtype);
    }
  }

  template <class T>
  static void roots(const KernelCall& call) {
    const T* x = call.input<T>(0);
    T* y = call.output<T>(0);
    call.for_each(call.in[0].elements(), [=](int64_t i) { y[i] = std::sqrt(x[i]); });
  }

  Value gradient(const Grad& g) const { return g.dy / (2 * g.y); }
};

const Family family([] { declare<CustomSqrt>("CustomSqrt", "Square root of each element."); });

}  // namespace
