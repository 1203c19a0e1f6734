#include "mx/backend/backend.h"
#include "mx/common/environment.h"
#include "passes.h"

namespace mx {
namespace {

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
