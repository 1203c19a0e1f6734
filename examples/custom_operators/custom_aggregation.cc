// Attributes: a choice of words, and an integer.

#include <numeric>

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

struct CustomAggregation {
  enum class Reduction : uint8_t { mean, sum, max };

  Reduction reduction_type = Reduction::mean;
  int axis = 0;

  void fields(Fields& f) {
    f.choice("reduction_type", reduction_type, {"mean", "sum", "max"}, "How to combine the entries.");
    f("axis", axis, "The axis to combine along; it stays, with size one.").at_least(0);
  }

  void infer(Inference& io) const {
    Shape shape = io.shape(0);
    require(axis < std::ssize(shape) && shape[axis] > 0, "data has shape ", shape,
            ", so nothing lies along axis ", axis);
    shape[axis] = 1;
    io.set_output(0, shape);
  }

  /// Calls `body(result, first, step)` for each result, whose entries are `first`, `first + step`, and so on.
  template <class Body>
  void for_each_line(const KernelCall& call, const Body& body) const {
    const std::span shape = call.in[0].shape;
    const int64_t step =
        std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
    call.parallel_for(call.out[0].elements(), shape[axis], [&](int64_t begin, int64_t end) {
      for (int64_t result = begin; result < end; ++result)
        body(result, (result / step * step * shape[axis]) + (result % step), step);
    });
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const T* x = call.input<T>(0);
    T* y = call.output<T>(0);
    const int64_t count = call.in[0].shape[axis];
    for_each_line(call, [&](int64_t result, int64_t first, int64_t step) {
      double total = x[first];
      for (int64_t entry = 1; entry < count; ++entry) {
        const double value = x[first + (entry * step)];
        total = reduction_type == Reduction::max ? std::max(total, value) : total + value;
      }
      y[result] = reduction_type == Reduction::mean ? total / count : total;
    });
  }

  // As with the built-in max, each tied maximum gets the whole gradient.
  template <class T>
  void compute_backward(const KernelCall& call) const {
    const T* x = call.input<T>(0);
    const T* y = call.output<T>(0);
    const T* dy = call.out_grad<T>(0);
    T* dx = call.in_grad<T>(0);
    const int64_t count = call.in[0].shape[axis];
    for_each_line(call, [&](int64_t result, int64_t first, int64_t step) {
      const T share = reduction_type == Reduction::mean ? dy[result] / count : dy[result];
      for (int64_t i = first; i < first + (count * step); i += step)
        dx[i] = reduction_type != Reduction::max || x[i] == y[result] ? share : 0;
    });
  }
};

const Family family([] {
  declare<CustomAggregation>("CustomAggregation", "The mean, sum or maximum along an axis.");
});

}  // namespace
