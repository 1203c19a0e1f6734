#include <cmath>

#include "mx/common/parse.h"
#include "mx/operator/expression.h"
#include "passes.h"

namespace mx {
namespace {

// A step that can take an epilogue, and the steps after it that will form it.
struct Chain {
  const Step* producer = nullptr;
  std::vector<const Step*> scalings;  // each multiplies by a constant for each channel, adds one, or both
  const Step* sum = nullptr;
  Activation activation;
  ValueId residual = -1;
  ValueId slopes = -1;
  ValueId result = -1;
};

class Fuser {
 public:
  Fuser(const Graph& source, FusionMode mode)
      : source_(source),
        mode_(mode),
        rewrite_(source),
        flow_(source),
        dependences_(find_dependences(source)),
        is_absorbed_(source.steps.size()) {}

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
    return rewrite_.copy_all([&](const Step& step) {
      if (const Chain& chain = chain_making[step.outputs[0]]; chain.producer != nullptr) fuse(chain);
    });
  }

 private:
  // The only reader of the chain's result, if it leaves the type as it is.
  const Step* next_step(const Chain& chain) const {
    const Step* step = flow_.only_reader(chain.result);
    if (step == nullptr || is_absorbed_[step - source_.steps.data()]) return nullptr;
    // The fused step stands where the last one stood.
    if (step->is_backward != chain.producer->is_backward) return nullptr;
    return source_.types[step->outputs[0]] == source_.types[chain.result] ? step : nullptr;
  }

  const Step* absorb(Chain& chain, const Step* step) {
    is_absorbed_[step - source_.steps.data()] = true;
    chain.result = step->outputs[0];
    return step;
  }

  static bool plays(const Step* step, EpilogueRole role) {
    return step != nullptr && step->op->traits().epilogue == role;
  }
  static ValueId other_operand(const Step& step, ValueId id) {
    return step.inputs[step.inputs[0] == id ? 1 : 0];
  }

  bool is_scaling(const Step* step, const Chain& chain) const {
    const Shape& shape = source_.types[chain.result].shape;
    const auto fits = [&](ValueId id) { return is_per_channel(source_.types[id].shape, shape); };
    if (plays(step, EpilogueRole::scale_shift))
      return step->inputs[0] == chain.result && fits(step->inputs[1]) && fits(step->inputs[2]);
    // The rest costs nothing only where the new weights are folded.
    const ValueId weight = chain.producer->inputs[1];
    if (step == nullptr || dependences_[weight] != Dependence::weights || source_.is_resizable[weight])
      return false;
    if (step->op->name() != "broadcast_add" && step->op->name() != "broadcast_mul")
      return line_of(*step->op).has_value();
    const ValueId factor = other_operand(*step, chain.result);
    return dependences_[factor] != Dependence::data && !source_.is_resizable[factor] && fits(factor);
  }

  // No fused step has its gradient.
  bool is_prelu(const Step* step, const Chain& chain) const {
    if (step == nullptr || step->op->name() != "_internal_prelu" || mode_ == FusionMode::differentiable)
      return false;
    const TensorType& result = source_.types[chain.result];
    const TensorType& slopes = source_.types[step->inputs[1]];
    return step->inputs[0] == chain.result && !source_.is_resizable[step->inputs[1]] &&
           slopes.dtype == result.dtype &&
           (slopes.shape.elements() == 1 || is_per_channel(slopes.shape, result.shape));
  }

  Chain find_chain(const Step& producer) {
    Chain chain{.producer = &producer, .result = producer.outputs[0]};
    while (is_scaling(next_step(chain), chain)) chain.scalings.push_back(absorb(chain, next_step(chain)));
    if (const Step* step = next_step(chain); plays(step, EpilogueRole::sum) && step->inputs.size() == 2) {
      chain.residual = other_operand(*step, chain.result);
      if (source_.types[chain.residual] == source_.types[chain.result]) chain.sum = absorb(chain, step);
    }
    if (const Step* step = next_step(chain); plays(step, EpilogueRole::activation)) {
      chain.activation = step->op->activation();
      if (chain.activation.kind != Activation::Kind::none) absorb(chain, step);
    } else if (is_prelu(step, chain)) {
      chain.slopes = absorb(chain, step)->inputs[1];
    }
    while (chain.activation.kind == Activation::Kind::hard_swish && next_step(chain) != nullptr) {
      const std::optional<Line> line = line_of(*next_step(chain)->op);
      if (!line) break;
      chain.activation = followed_by(chain.activation, *line);
      absorb(chain, next_step(chain));
    }
    return chain;
  }

  void add_scaling(Epilogue& epilogue, const Step& step, ValueId input) {
    const TensorType& type = source_.types[input];
    const auto vector_of = [&](double number) {
      return full(rewrite_.graph(), {type.shape.back()}, type.dtype, number);
    };
    Value scale;
    Value shift;
    if (const std::optional<Line> line = line_of(*step.op)) {
      (line->scale == 1 ? shift : scale) = vector_of(line->scale == 1 ? line->shift : line->scale);
    } else if (step.inputs.size() == 3) {
      std::tie(scale, shift) = std::pair(rewrite_[step.inputs[1]], rewrite_[step.inputs[2]]);
    } else {
      (plays(&step, EpilogueRole::sum) ? shift : scale) = rewrite_[other_operand(step, input)];
    }
    if (scale) epilogue.scale = epilogue.scale ? epilogue.scale * scale : scale;
    if (scale && epilogue.shift) epilogue.shift = epilogue.shift * scale;
    if (shift) epilogue.shift = epilogue.shift ? epilogue.shift + shift : shift;
    if (!epilogue.shift) epilogue.shift = vector_of(0);
  }

  void fuse(const Chain& chain) {
    Epilogue epilogue{.activation = chain.activation, .mode = mode_};
    ValueId input = chain.producer->outputs[0];
    for (const Step* step : chain.scalings)
      add_scaling(epilogue, *step, std::exchange(input, step->outputs[0]));
    if (chain.sum != nullptr) epilogue.residual = rewrite_[chain.residual];
    const Step& producer = *chain.producer;
    rewrite_.enter(producer);
    if (chain.slopes >= 0) {
      const Value slopes = rewrite_[chain.slopes];
      epilogue.slopes = broadcast_to(reshape(slopes, {slopes.shape().elements()}),
                                     {source_.types[chain.result].shape.back()});
    }
    const SmallVector<TensorType> types = source_.types_of(producer.outputs);
    const Call call{rewrite_.graph(),
                    producer.op->attributes(),
                    rewrite_.values(producer.inputs),
                    {rewrite_.graph(), types},
                    source_.is_training};
    if (const Value fused = producer.op->fuse(call, epilogue)) rewrite_[chain.result] = fused;
  }

  const Graph& source_;
  FusionMode mode_;
  Rewrite rewrite_;
  Dataflow flow_;
  std::vector<Dependence> dependences_;
  std::vector<bool> is_absorbed_;
};

}  // namespace

std::optional<Line> line_of(const Operator& op) {
  const auto scalar = [&] { return parse_real(op.setting("scalar")); };
  std::optional<Line> line;
  if (op.name() == "_mul_scalar") line = {scalar(), 0};
  if (op.name() == "_div_scalar") line = {1 / scalar(), 0};
  if (op.name() == "_plus_scalar") line = {1, scalar()};
  if (op.name() == "_minus_scalar") line = {1, -scalar()};
  // Far from 1, a weight times the scale might leave float32's range where the result does not.
  const bool is_modest =
      line && std::abs(std::log2(std::abs(line->scale))) < 16 && std::abs(line->shift) < 0x1p32;
  return is_modest ? line : std::nullopt;
}

Activation followed_by(const Activation& hard_swish, const Line& line) {
  return {hard_swish.kind, static_cast<float>(hard_swish.alpha * line.scale),
          static_cast<float>((hard_swish.beta * line.scale) + line.shift)};
}

Graph fuse_epilogues(const Graph& graph, FusionMode mode) { return Fuser(graph, mode).run(); }

}  // namespace mx
