#include <numbers>

#include "mx/operator/expression.h"
#include "passes.h"
#include "pattern.h"

/// \file
/// Activations that models spell out, each as one kernel. Rules run after differentiation, so a replacement
/// needs no gradient.

namespace mx {
namespace {

using std::numbers::sqrt2;

Value silu(const Value& x) { return call("_internal_silu", {x}); }
Value hard_swish(const Value& x) { return call("_internal_hard_swish", {x}); }
Value gelu(const Value& x) { return call("_internal_gelu", {x}); }

}  // namespace

void apply_rewrite_rules(Graph& graph) {
  static const auto* const rules = new std::vector<Rule>{
      {[](const Value& x) { return x * sigmoid(x); }, silu},
      // Gluon's Swish multiplies by its beta, even if that is 1.
      {[](const Value& x) { return x * sigmoid(call("_mul_scalar", {x}, {{"scalar", 1}})); }, silu},
      {[](const Value& x) { return x * call("hard_sigmoid", {x}, {{"alpha", 1.0 / 6}}); }, hard_swish},
      {[](const Value& x) { return x * (clip(x + 3, 0, 6) / 6); }, hard_swish},
      {[](const Value& x) { return x * clip(x + 3, 0, 6) / 6; }, hard_swish},
      {[](const Value& x) { return x * 0.5 * (1 + erf(x / sqrt2)); }, gelu},
      {[](const Value& x) { return x * (0.5 * (1 + erf(x / sqrt2))); }, gelu},
      {[](const Value& x) { return x * (1 + erf(x / sqrt2)) * 0.5; }, gelu},
  };
  apply_rules(graph, *rules);
}

}  // namespace mx
