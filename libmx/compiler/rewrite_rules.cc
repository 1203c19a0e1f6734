#include <cmath>
#include <numbers>

#include "mx/operator/expression.h"
#include "passes.h"
#include "pattern.h"

/// \file
/// Activations and layers that models spell out, each as one kernel. The early rules see the model's own
/// layout. The late ones run after differentiation, so their replacements need no gradient.

namespace mx {
namespace {

using std::numbers::sqrt2;

Value silu(const Match& m) { return call("_internal_silu", {m.x}); }
Value hard_swish(const Match& m) { return call("_internal_hard_swish", {m.x}); }
Value gelu(const Match& m) { return call("_internal_gelu", {m.x}); }
Value tanh_gelu(const Match& m) { return call("_internal_tanh_gelu", {m.x}); }
Value layer_norm(const Match& m) {
  return call("LayerNorm", {m.x, m.vectors[0], m.vectors[1]}, {{"eps", m.number}});
}

/// Twice the chance that GELU multiplies by, as GPT-2 approximates it.
Value tanh_gate(const Value& x, const Value& cube) {
  return 1 + call("tanh", {std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * cube))});
}
Value cubed(const Value& x) { return call("_power_scalar", {x}, {{"scalar", 3}}); }

Value normalized(const Match& m, Value (*squared)(const Value&)) {
  const Value centred = m.x - mean_over(m.x, {-1});
  return (centred / sqrt(mean_over(squared(centred), {-1}) + m.number) * m.vectors[0]) + m.vectors[1];
}

}  // namespace

void apply_early_rules(Graph& graph) {
  static const auto* const rules = new std::vector<Rule>{
      {[](const Match& m) { return m.x * 0.5 * (1 + erf(m.x / sqrt2)); }, gelu},
      {[](const Match& m) { return m.x * (0.5 * (1 + erf(m.x / sqrt2))); }, gelu},
      {[](const Match& m) { return m.x * (1 + erf(m.x / sqrt2)) * 0.5; }, gelu},
      {[](const Match& m) { return normalized(m, square); }, layer_norm},
      {[](const Match& m) { return normalized(m, [](const Value& x) { return x * x; }); }, layer_norm},
  };
  apply_rules(graph, *rules);
}

void apply_late_rules(Graph& graph) {
  static const auto* const rules = new std::vector<Rule>{
      {[](const Match& m) { return m.x * sigmoid(m.x); }, silu},
      // Gluon's Swish multiplies by its beta, even if that is 1.
      {[](const Match& m) { return m.x * sigmoid(call("_mul_scalar", {m.x}, {{"scalar", 1}})); }, silu},
      {[](const Match& m) { return m.x * call("hard_sigmoid", {m.x}, {{"alpha", 1.0 / 6}}); }, hard_swish},
      {[](const Match& m) { return m.x * (clip(m.x + 3, 0, 6) / 6); }, hard_swish},
      {[](const Match& m) { return m.x * clip(m.x + 3, 0, 6) / 6; }, hard_swish},
      {[](const Match& m) { return m.x * 0.5 * tanh_gate(m.x, cubed(m.x)); }, tanh_gelu},
      {[](const Match& m) { return m.x * (0.5 * tanh_gate(m.x, cubed(m.x))); }, tanh_gelu},
      {[](const Match& m) { return m.x * (0.5 * tanh_gate(m.x, m.x * (m.x * m.x))); }, tanh_gelu},
  };
  apply_rules(graph, *rules);
}

}  // namespace mx
