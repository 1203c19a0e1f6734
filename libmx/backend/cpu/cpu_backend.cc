#include "mx/backend/backend.h"
#include "mx/common/environment.h"
#include "mx/operator/quantized.h"
#include "passes.h"

namespace mx {
namespace {

// The passes for integers move steps without asking what is written in between.
bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.types, is_byte, &TensorType::dtype) &&
         std::ranges::count(find_mutated(graph), true) == 0;
}

class CpuBackend final : public Backend {
 public:
  Device& device() const override { return device_for({}); }
  bool supports(const Graph& /*graph*/, const Step& /*step*/) const override { return true; }

  PreparedKernel prepare(const Graph& graph, const Step& step) const override {
    return step.op->prepare(graph.types_of(step.inputs));
  }

  void optimize(Graph& graph, Stage stage, bool has_gradients) const override {
    const bool fuses = !is_disabled("fusion");
    const bool may_round = settings().infers_in_bfloat16 && !has_gradients && !graph.is_training;
    switch (stage) {
      case Stage::lowered:
        if (!is_disabled("layout")) graph = choose_layouts(graph);
        if (has_gradients && !is_disabled("attention")) fuse_attention(graph);
        if (fuses && has_gradients) graph = fuse_epilogues(graph, FusionMode::differentiable);
        return;
      case Stage::differentiated:
        if (!has_gradients && is_quantized(graph)) {
          if (!is_disabled("integers")) graph = choose_integers(graph);
          if (fuses) graph = fuse_integer_stores(graph);
        }
        if (fuses) graph = fuse_epilogues(graph, may_round ? FusionMode::bfloat16 : FusionMode::final);
        return;
      case Stage::specialized:
        if (!has_gradients && !is_disabled("attention")) fuse_attention(graph);
        if (!has_gradients && !is_disabled("concat")) join_in_place(graph);
        if (!is_disabled("bands")) form_bands(graph);
        return;
    }
  }
};

}  // namespace

const Backend& cpu_backend() {
  static const auto* const backend = new CpuBackend;
  return *backend;
}

}  // namespace mx
