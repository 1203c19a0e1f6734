#include "mx/operator/expression.h"
#include "passes.h"
#include "shuffle_channels.h"

namespace mx {
namespace {

// Each value is kept in the layout that made it, and transposed once if a reader needs the other.
class LayoutChooser {
 public:
  explicit LayoutChooser(const Graph& source)
      : source_(source),
        rewrite_(source),
        channels_last_(source.types.size()),
        is_made_last_(source.types.size()),
        maker_(source.types.size()) {}

  Graph run() {
    for (const Step& step : source_.steps) {
      rewrite_.enter(step);
      maker_[step.outputs[0]] = &step;
      if (pass_over_transpose(step) || shuffle_channels_last(step)) continue;
      if (const OperatorRef moved = for_channels_last(step)) {
        apply_channels_last(step, moved);
      } else {
        for (const ValueId input : step.inputs) plain(input);
        rewrite_.copy(step);
      }
    }
    for (const ValueId output : source_.outputs) plain(output);
    return rewrite_.finish();
  }

 private:
  int rank_of(ValueId id) const { return source_.types[id].shape.rank(); }

  // Kernels that work channels-last come between two transposes, which only rename a value here.
  bool pass_over_transpose(const Step& step) {
    const ValueId output = step.outputs[0];
    const int rank = rank_of(output);
    const std::optional<Dims> order = rank < 3 ? std::nullopt : step.op->permutation(rank);
    if (!order) return false;
    const auto [to_last, to_first] = std::pair(channels_last_order(rank), channels_first_order(rank));
    // With three axes the two orders are the same, and the input tells which is meant.
    if (*order == to_last && (to_last != to_first || is_made_last_[step.inputs[0]])) {
      rewrite_[output] = channels_last(step.inputs[0], rank);
      return true;
    }
    if (*order != to_first) return false;
    channels_last_[output] = plain(step.inputs[0]);
    is_made_last_[output] = true;
    return true;
  }

  // The two steps before `merge` have been copied, and are dropped unless others read them.
  bool shuffle_channels_last(const Step& merge) {
    const auto before = [&](const Step* step) {
      return step == nullptr || step->inputs.empty() ? nullptr : maker_[step->inputs[0]];
    };
    const Step* const swap = before(&merge);
    const Step* const split = before(swap);
    if (before(split) == nullptr || !is_made_last_[split->inputs[0]]) return false;
    const OperatorRef shuffle = as_channel_shuffle(source_, *split, *swap, merge);
    if (!shuffle) return false;
    channels_last_[merge.outputs[0]] = call_all(shuffle, {channels_last_[split->inputs[0]]})[0];
    is_made_last_[merge.outputs[0]] = true;
    return true;
  }

  static size_t feature_map_count(const Step& step) {
    return step.op->traits().is_elementwise || step.op->traits().is_concatenation ? step.inputs.size() : 1;
  }

  // Null unless the step can go on from a feature map that was made channels-last.
  OperatorRef for_channels_last(const Step& step) const {
    const int rank = rank_of(step.outputs[0]);
    if (step.inputs.empty() || rank < 3 || step.op->is_expansion()) return nullptr;
    const auto is_last = [&](ValueId input) { return is_made_last_[input] && rank_of(input) == rank; };
    if (std::ranges::none_of(std::span(step.inputs).first(feature_map_count(step)), is_last)) return nullptr;
    return step.op->traits().is_elementwise ? step.op
                                            : step.op->channels_last(source_.types[step.inputs[0]].shape);
  }

  void apply_channels_last(const Step& step, const OperatorRef& op) {
    const int rank = rank_of(step.outputs[0]);
    Values operands;
    for (const ValueId input : step.inputs) {
      const bool is_feature_map = operands.size() < feature_map_count(step);
      operands.push_back(is_feature_map ? channels_last(input, rank) : plain(input));
    }
    SmallVector<TensorType> types = source_.types_of(step.outputs);
    for (TensorType& type : types) {
      if (type.shape.rank() == rank) type.shape = type.shape.permuted(channels_last_order(rank));
    }
    const Values results = rewrite_.graph().apply(op, operands, types);
    for (size_t index = 0; index < results.size(); ++index) {
      const ValueId output = step.outputs[index];
      is_made_last_[output] = rank_of(output) == rank;
      (is_made_last_[output] ? channels_last_[output] : rewrite_[output]) = results[index];
    }
  }

  Value plain(ValueId id) {
    if (!rewrite_[id]) rewrite_[id] = transpose(channels_last_[id], channels_first_order(rank_of(id)));
    return rewrite_[id];
  }

  // An operand that broadcasts gains its missing axes first.
  Value channels_last(ValueId id, int rank) {
    if (rank_of(id) < rank) {
      Value padded = plain(id);
      while (padded.rank() < rank) padded = call("expand_dims", {padded}, {{"axis", 0}});
      return transpose(padded, channels_last_order(rank));
    }
    if (!channels_last_[id]) channels_last_[id] = transpose(rewrite_[id], channels_last_order(rank));
    return channels_last_[id];
  }

  const Graph& source_;
  Rewrite rewrite_;  // maps to the plain layout
  Values channels_last_;
  std::vector<bool> is_made_last_;
  std::vector<const Step*> maker_;
};

}  // namespace

Graph choose_layouts(const Graph& graph) { return LayoutChooser(graph).run(); }

}  // namespace mx
