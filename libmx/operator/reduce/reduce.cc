#include "mx/kernels/reduce.h"

#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Reduce {
  Reduction kind = Reduction::sum;
  std::optional<Dims> axis;
  bool keepdims = false;
  bool exclude = false;

  void fields(Fields& f) {
    f("axis", axis, "Axes to reduce. None or () means all of them.");
    f("keepdims", keepdims, "Keep the reduced axes, with size one.");
    f("exclude", exclude, "Reduce the axes that `axis` does not name.");
  }

  // The result's shape, with or without the reduced axes.
  Shape reduced(const Shape& input, bool keeps_axes) const {
    const bool reduces_all = !axis || axis->empty();
    Dims times_named(input.size(), 0);
    for (const int64_t named : axis.value_or(Dims())) {
      require(++times_named[input.axis(named)] == 1, "axis ", axis, " names an axis twice");
    }
    Shape result;
    for (int index = 0; index < input.rank(); ++index) {
      const bool is_reduced = reduces_all || (times_named[index] == 1) != exclude;
      if (!is_reduced || keeps_axes) result.push_back(is_reduced ? 1 : input[index]);
    }
    return result;
  }

  void infer(Inference& io) const {
    if (!io.partial_input(0).has_rank()) return;
    const Shape shape = reduced(io.partial_input(0), keepdims);
    io.set_output(0, shape.empty() ? Shape{1} : shape);
  }

  void run(const KernelCall& call) const {
    reduce(kind, call.in[0], call.out[0].reshaped(reduced(call.in[0].shape, true)));
  }

  Value gradient(const Grad& g) const {
    const Shape kept = reduced(g.x.shape(), true);
    Value dy = reshape(g.dy, kept);
    if (kind == Reduction::mean && kept.elements() > 0)
      dy = dy / static_cast<double>(g.x.shape().elements() / kept.elements());
    return broadcast_to(dy, g.x.shape());
  }
};

void declare_reductions() {
  declare("sum", "The sum over some axes.", Reduce{Reduction::sum}).aliases({"sum_axis", "_sparse_sum"});
  declare("mean", "The mean over some axes.", Reduce{Reduction::mean}).aliases({"_sparse_mean"});
}

const Family family(declare_reductions);

}  // namespace
}  // namespace mx
