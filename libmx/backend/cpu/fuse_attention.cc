#include <map>

#include "attention.h"
#include "mx/common/parallel.h"
#include "mx/common/parse.h"
#include "passes.h"

namespace mx {
namespace {

bool is_product_by_rows(const Step& step) {
  return step.op->name() == "batch_dot" && !parse_bool(step.op->setting("transpose_a"));
}

Shape last_axes(const Shape& shape, int count) { return shape.part(shape.rank() - count, shape.rank()); }

/// Smaller scores stay in the cache as they are.
bool are_large(const TensorType& scores) {
  return scores.dtype == DType::float32 && scores.shape.rank() >= 2 && scores.shape.elements() > 0 &&
         last_axes(scores.shape, 2).elements() * int64_t{sizeof(float)} >= core_cache_bytes();
}

struct FoundAttention {
  AttentionChain chain;
  ValueIds operands;
};

class AttentionFinder {
 public:
  explicit AttentionFinder(const Graph& graph) : graph_(graph), flow_(graph) {}

  /// By their last steps.
  std::map<const Step*, FoundAttention> run() const {
    std::map<const Step*, FoundAttention> all;
    for (const Step& first : graph_.steps) {
      if (all.contains(&first) || !is_product_by_rows(first) || !are_large(graph_.types[first.outputs[0]]))
        continue;
      FoundAttention found;
      if (const Step* last = follow(first, found)) all[last] = std::move(found);
    }
    return all;
  }

 private:
  const Shape& shape_of(ValueId id) const { return graph_.types[id].shape; }

  void add_operand(FoundAttention& found, const Step& step, ValueId id, int matrix_axes,
                   bool may_have_rows) const {
    const Shape& result = shape_of(step.outputs[0]);
    const int stacked = result.rank() - 2;
    const Shape shape = join(Dims(stacked + matrix_axes - shape_of(id).rank(), 1), shape_of(id));
    found.chain.operands.push_back({shape.part(0, stacked), result.part(0, stacked),
                                    last_axes(shape, matrix_axes),
                                    may_have_rows && shape[stacked] == result[stacked]});
    found.operands.push_back(id);
  }

  // Adds a step that works on each row of `scores` by itself, or else returns false.
  bool add_link(FoundAttention& found, const Step& step, ValueId scores) const {
    const Traits& traits = step.op->traits();
    const Shape& before = shape_of(scores);
    const TensorType& after = graph_.types[step.outputs[0]];
    if (step.outputs.size() != 1 || !are_large(after) || last_axes(after.shape, 2) != last_axes(before, 2))
      return false;
    if (traits.is_view && !traits.is_elementwise) return true;
    const size_t chained = std::ranges::find(step.inputs, scores) - step.inputs.begin();
    const bool is_softmax = step.op->name() == "softmax" && chained == 0 &&
                            before.axis(parse_integer(step.op->setting("axis"))) == before.rank() - 1;
    const bool is_elementwise = traits.is_elementwise && !traits.is_random && !traits.is_loss_head;
    if (after.shape != before || !(is_softmax || is_elementwise)) return false;
    const OperatorRef op =
        is_softmax ? step.op->definition().create(with(step.op->attributes(), {{"axis", -1}})) : step.op;
    found.chain.links.push_back({op, chained});
    for (const ValueId input : step.inputs) {
      if (input != scores) add_operand(found, step, input, is_softmax ? 1 : 2, true);
    }
    return true;
  }

  // Returns the second product, if the scores of `first` reach one and nothing else.
  const Step* follow(const Step& first, FoundAttention& found) const {
    found.chain.links.push_back({first.op, 0});
    add_operand(found, first, first.inputs[0], 2, true);
    add_operand(found, first, first.inputs[1], 2, false);
    for (ValueId scores = first.outputs[0]; flow_.only_reader(scores) != nullptr;) {
      const Step& step = *flow_.only_reader(scores);
      if (is_product_by_rows(step) && step.inputs[0] == scores) {
        found.chain.links.push_back({step.op, 0});
        add_operand(found, step, step.inputs[1], 2, false);
        found.chain.result = shape_of(step.outputs[0]);
        // A plain product of three matrices gains nothing.
        return found.chain.links.size() == 2 ? nullptr : &step;
      }
      if (!add_link(found, step, scores)) break;
      scores = step.outputs[0];
    }
    return nullptr;
  }

  const Graph& graph_;
  Dataflow flow_;
};

/// Returns whether there was any.
bool fuse_chains(Graph& graph) {
  const std::map<const Step*, FoundAttention> all = AttentionFinder(graph).run();
  if (all.empty()) return false;
  Rewrite rewrite(graph);
  graph = rewrite.copy_all([&](const Step& step) {
    const auto found = all.find(&step);
    if (found == all.end()) return;
    rewrite[step.outputs[0]] = attend_in_blocks(found->second.chain, rewrite.values(found->second.operands));
  });
  return true;
}

}  // namespace

void fuse_attention(Graph& graph) {
  // GluonNLP's operators are products with transposes around them.
  const auto is_interleaved = [&](const Step& step) {
    if (!step.op->name().starts_with("_contrib_interleaved_matmul")) return false;
    return are_large(graph.types[step.op->name().ends_with("_qk") ? step.outputs[0] : step.inputs[1]]);
  };
  if (std::ranges::none_of(graph.steps, is_interleaved)) {
    fuse_chains(graph);
    return;
  }
  Rewrite rewrite(graph);
  Graph spelled_out = rewrite.copy_all([&](const Step& step) {
    if (!is_interleaved(step)) return;
    rewrite.replace(step, expand_in(rewrite.graph(), *step.op, rewrite.values(step.inputs),
                                    graph.types_of(step.outputs)));
  });
  if (fuse_chains(spelled_out)) graph = std::move(spelled_out);
}

}  // namespace mx
