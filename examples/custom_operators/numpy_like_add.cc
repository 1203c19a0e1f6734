// A rule for shapes with a message of its own, and kernels for integers too.

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

struct NumPyLikeAdd {
  void ports(Ports& p) const {
    p.input("lhs");
    p.input("rhs");
    p.output("output").in_place();
  }

  void infer(Inference& io) const {
    const Shape lhs = io.shape(0);
    const Shape rhs = io.shape(1);
    require(lhs == rhs, "lhs has shape ", lhs, " and rhs has shape ", rhs,
            ", but they must be equal; use broadcast_add to broadcast");
    io.set_output(0, lhs);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const T* lhs = call.input<T>(0);
    const T* rhs = call.input<T>(1);
    T* sum = call.output<T>(0);
    call.for_each(call.out[0].elements(), [=](int64_t i) { sum[i] = lhs[i] + rhs[i]; });
  }

  Values gradient(const Grad& g) const { return {g.dy, g.dy}; }
};

const Family family([] {
  declare<NumPyLikeAdd, float, double, int32_t, int64_t>("NumPyLikeAdd",
                                                         "The sum of two arrays of one shape.");
});

}  // namespace
