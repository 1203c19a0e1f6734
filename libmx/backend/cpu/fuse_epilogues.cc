#include "passes.h"

namespace mx {
namespace {

// A step that can take an epilogue, and the steps after it that will form it.
struct Chain {
  const Step* producer = nullptr;
  const Step* scale_shift = nullptr;
  const Step* sum = nullptr;
  const Step* activation = nullptr;
  ValueId residual = -1;
  ValueId result = -1;
};

class Fuser {
 public:
  Fuser(const Graph& source, FusionMode mode)
      : source_(source),
        mode_(mode),
        rewrite_(source),
        readers_(source.count_readers()),
        last_reader_(source.types.size()),
        is_mutated_(find_mutated(source)),
        is_absorbed_(source.steps.size()) {
    for (const Step& step : source.steps) {
      for (const ValueId input : step.inputs) last_reader_[input] = &step;
    }
  }

  Graph run() {
    // From the back, so that a sum goes to the later of its two producers, when the other is done.
    std::vector<Chain> chain_making(source_.types.size());
    // A step that could itself be an epilogue starts a chain only if no other has taken it.
    for (const bool takes_leftovers : {false, true}) {
      for (size_t index = source_.steps.size(); index-- > 0;) {
        const Operator& op = *source_.steps[index].op;
        const bool is_leftover = op.traits().epilogue != EpilogueRole::none;
        if (!op.abilities().fusion || is_absorbed_[index] || is_leftover != takes_leftovers) continue;
        const Chain chain = find_chain(source_.steps[index]);
        chain_making[chain.result] = chain;
      }
    }
    // The plain steps are copied too. If fusing works, nothing reads them and they are dropped.
    for (const Step& step : source_.steps) {
      rewrite_.copy(step);
      const Chain& chain = chain_making[step.outputs[0]];
      if (chain.producer != nullptr) fuse(chain);
    }
    return rewrite_.finish();
  }

 private:
  bool reads_mutated(const Step& step) const {
    return std::ranges::any_of(step.inputs, [&](ValueId input) -> bool { return is_mutated_[input]; });
  }

  // The only reader of the chain's result, if it plays `role` and leaves the type as it is.
  const Step* next_step(const Chain& chain, EpilogueRole role) const {
    const Step* step = readers_[chain.result] == 1 ? last_reader_[chain.result] : nullptr;
    if (step == nullptr || step->op->traits().epilogue != role || is_absorbed_[step - source_.steps.data()])
      return nullptr;
    // The fused step stands where the last one stood.
    if (step->is_backward != chain.producer->is_backward || reads_mutated(*chain.producer) ||
        reads_mutated(*step))
      return nullptr;
    return source_.types[step->outputs[0]] == source_.types[chain.result] ? step : nullptr;
  }

  const Step* absorb(Chain& chain, const Step* step) {
    is_absorbed_[step - source_.steps.data()] = true;
    chain.result = step->outputs[0];
    return step;
  }

  Chain find_chain(const Step& producer) {
    Chain chain{.producer = &producer, .result = producer.outputs[0]};
    const TensorType& type = source_.types[chain.result];
    if (const Step* step = next_step(chain, EpilogueRole::scale_shift);
        step != nullptr && step->inputs[0] == chain.result) {
      const auto fits = [&](int input) {
        return is_per_channel(source_.types[step->inputs[input]].shape, type.shape);
      };
      if (fits(1) && fits(2)) chain.scale_shift = absorb(chain, step);
    }
    if (const Step* step = next_step(chain, EpilogueRole::sum); step != nullptr && step->inputs.size() == 2) {
      chain.residual = step->inputs[step->inputs[0] == chain.result ? 1 : 0];
      if (source_.types[chain.residual] == type) chain.sum = absorb(chain, step);
    }
    if (const Step* step = next_step(chain, EpilogueRole::activation)) {
      if (step->op->activation().kind != Activation::Kind::none) chain.activation = absorb(chain, step);
    }
    return chain;
  }

  void fuse(const Chain& chain) {
    Epilogue epilogue{.mode = mode_};
    if (chain.scale_shift != nullptr) {
      epilogue.scale = rewrite_[chain.scale_shift->inputs[1]];
      epilogue.shift = rewrite_[chain.scale_shift->inputs[2]];
    }
    if (chain.sum != nullptr) epilogue.residual = rewrite_[chain.residual];
    if (chain.activation != nullptr) epilogue.activation = chain.activation->op->activation();
    const Step& producer = *chain.producer;
    rewrite_.enter(producer);
    const SmallVector<TensorType> types = source_.types_of(producer.outputs);
    const Call call{rewrite_.graph(),
                    producer.op->attributes(),
                    rewrite_.operands(producer),
                    {rewrite_.graph(), types},
                    source_.is_training};
    if (const Value fused = producer.op->fuse(call, epilogue)) rewrite_[chain.result] = fused;
  }

  const Graph& source_;
  FusionMode mode_;
  Rewrite rewrite_;
  std::vector<int> readers_;
  std::vector<const Step*> last_reader_;
  std::vector<bool> is_mutated_;
  std::vector<bool> is_absorbed_;
};

}  // namespace

Graph fuse_epilogues(const Graph& graph, FusionMode mode) { return Fuser(graph, mode).run(); }

}  // namespace mx
