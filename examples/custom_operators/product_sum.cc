// Two inputs and two outputs, with a backward kernel.

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

struct ProductSum {
  void ports(Ports& p) const {
    p.input("lhs");
    p.input("rhs");
    p.output("product").unused_by_backward();
    p.output("sum").unused_by_backward();
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const T* lhs = call.input<T>(0);
    const T* rhs = call.input<T>(1);
    T* product = call.output<T>(0);
    T* sum = call.output<T>(1);
    call.for_each(call.in[0].elements(), [=](int64_t i) {
      product[i] = lhs[i] * rhs[i];
      sum[i] = lhs[i] + rhs[i];
    });
  }

  template <class T>
  void compute_backward(const KernelCall& call) const {
    const T* product_grad = call.out_grad<T>(0);
    const T* sum_grad = call.out_grad<T>(1);
    for (const int input : {0, 1}) {
      const T* other = call.input<T>(1 - input);
      T* grad = call.in_grad<T>(input);
      call.for_each(call.in[0].elements(),
                    [=](int64_t i) { grad[i] = (product_grad[i] * other[i]) + sum_grad[i]; });
    }
  }
};

const Family family([] { declare<ProductSum>("ProductSum", "The product and the sum of two arrays."); });

}  // namespace
