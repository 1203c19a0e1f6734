// An operator that takes arrays: it reads its input's values, and then calls one operator or another.

#include <numeric>

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

struct ConditionalOp {
  double threshold = 0;

  /// The backward pass takes the branch that its forward pass took.
  struct State {
    bool is_above = false;
  };

  void fields(Fields& f) { f("threshold", threshold, "What the sum of the input is compared with."); }

  Value apply(const Call& c) const {
    const std::vector<double> values = c.in[0].read();
    const bool is_above = std::accumulate(values.begin(), values.end(), 0.0) > threshold;
    c.state<State>().is_above = is_above;
    return call(is_above ? "square" : "sin", {c.in[0]});
  }

  Value apply_backward(const Grad& g) const {
    return g.dy * (g.state<State>().is_above ? 2 * g.x : call("cos", {g.x}));
  }
};

const Family family([] {
  declare<ConditionalOp, float, double>(
      "ConditionalOp", "The squares if the elements add up to more than `threshold`, else the sines.");
});

}  // namespace
