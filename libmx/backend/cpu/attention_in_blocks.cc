#include "attention.h"
#include "mx/common/parallel.h"
#include "mx/graph/registry.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

using Operand = AttentionChain::Operand;

// Each block packs all keys and values again, which takes as long as multiplying a few rows. A block of the
// gradient also adds to all of their gradients.
constexpr int64_t most_forward_rows = 128;
constexpr int64_t most_gradient_rows = 288;

struct RowBlock {
  int64_t matrix;
  int64_t first;
  int64_t count;
};

Shape shape_in_block(const Operand& operand, int64_t rows) {
  return operand.has_rows ? operand.matrix.with(0, rows) : operand.matrix;
}

View part_for(const View& whole, const Operand& operand, const RowBlock& block) {
  const Dims strides = join(operand.stack, operand.matrix).strides();
  int64_t offset = operand.has_rows ? block.first * strides[operand.stack.rank()] : 0;
  int64_t index = block.matrix;
  for (int axis = operand.batch.rank() - 1; axis >= 0; index /= operand.batch[axis--])
    offset += index % operand.stack[axis] * strides[axis];
  return {whole.as<char>() + (offset * size_of(whole.dtype)), shape_in_block(operand, block.count),
          whole.dtype};
}

/// The chain, or the gradients of some of its operands. For those it gets the result's gradient as a last
/// input, and makes each block's scores again.
struct InBlocks {
  std::shared_ptr<const AttentionChain> chain;
  Dims differentiated;
  std::string steps;

  void fields(Fields& f) {
    f("steps", steps, "The operators that it runs.");
    f("differentiated", differentiated, "The operands whose gradients it gives.");
  }
  void ports(Ports& p) const {
    p.variadic("data", std::ssize(chain->operands) + (differentiated.empty() ? 0 : 1)).any_dtype();
    p.numbered_outputs(std::ssize(differentiated));
  }

  Operand result() const {
    const Shape batch = chain->result.part(0, chain->result.rank() - 2);
    return {batch, batch, chain->result.part(batch.rank(), batch.rank() + 2), true};
  }
  Operand input(size_t index) const {
    return index < chain->operands.size() ? chain->operands[index] : result();
  }
  /// A gradient has a matrix for each of the batch, so that threads share none.
  Operand output(size_t index) const {
    if (differentiated.empty()) return result();
    Operand gradient = chain->operands[differentiated[index]];
    gradient.stack = gradient.batch;
    return gradient;
  }

  void infer(Inference& io) const {
    for (int index = 0; index < io.output_count(); ++index)
      io.set_output(index, join(output(index).stack, output(index).matrix));
  }
  void infer_dtypes(Inference& io) const {
    for (int index = 0; index < io.output_count(); ++index) io.set_output_dtype(index, DType::float32);
  }

  std::shared_ptr<const Graph> graph_for(Types types, int64_t rows) const {
    const auto graph = std::make_shared<Graph>(false);
    Values inputs;
    for (const TensorType& type : types)
      inputs.push_back(graph->add_input({shape_in_block(input(inputs.size()), rows), type.dtype}));
    auto next = inputs.begin();
    Values results = {*next++};
    for (const auto& [op, chained] : chain->links) {
      Values operands;
      while (operands.size() < op->inputs().size())
        operands.push_back(operands.size() == chained ? results[0] : *next++);
      results = call_all(op, operands);
    }
    Values variables;
    for (const int64_t index : differentiated) variables.push_back(inputs[index]);
    if (!variables.empty()) results = differentiate(*graph, results, {inputs.back()}, variables);
    for (size_t index = 0; index < results.size(); ++index)
      graph->outputs.push_back((results[index] ? results[index] : zeros_like(variables[index])).id());
    graph->remove_dead_steps();
    return graph;
  }

  void run_block(const Graph& graph, const KernelCall& call, const RowBlock& block) const {
    static const auto* const add = new OperatorRef(Registry::get().at("elemwise_add").create({}));
    SmallVector<View> inputs;
    for (const View& whole : call.in) inputs.push_back(part_for(whole, input(inputs.size()), block));
    run_steps(graph, inputs, [&](size_t index, const View& values) {
      const View target = part_for(call.out[index], output(index), block);
      if (output(index).has_rows || block.first == 0) return copy(values, target);
      (*add)->run({std::array{target, values}, {&target, 1}});
    });
  }

  PreparedKernel prepare(Types types) const {
    const int64_t rows = result().matrix[0];
    const int64_t most_block_rows = differentiated.empty() ? most_forward_rows : most_gradient_rows;
    const int64_t blocks = ceil_div(rows, most_block_rows);
    const std::array graphs = {graph_for(types, rows / blocks), graph_for(types, (rows / blocks) + 1)};
    // The blocks of one matrix add to the same gradients, and so run in order.
    const int64_t blocks_per_task = differentiated.empty() ? 1 : blocks;
    return [=, this](const KernelCall& call) {
      const int64_t cost = blocks_per_task * most_block_rows * chain->operands[1].matrix.elements();
      parallel_each(result().batch.elements() * blocks / blocks_per_task, cost, [&](int64_t task) {
        for (int64_t index = task * blocks_per_task; index < (task + 1) * blocks_per_task; ++index) {
          const auto [matrix, block] = std::div(index, blocks);
          const int64_t first = rows * block / blocks;
          const int64_t count = (rows * (block + 1) / blocks) - first;
          run_block(*graphs[count - (rows / blocks)], call, {matrix, first, count});
        }
      });
    };
  }

  // Masks seldom need a gradient, so each has a step of its own, which is then dropped.
  Values gradient(const Grad& g) const {
    const int64_t last = std::ssize(g.in) - 1;
    std::vector<Dims> groups = {{0, 1, last}};
    for (int64_t index = 2; index < last; ++index) {
      if (g.in[index].dtype() == DType::float32) groups.push_back({index});
    }
    Values inputs = g.in;
    inputs.push_back(g.dy);
    Values gradients(g.in.size());
    for (const Dims& group : groups) {
      const Values found = call_all(make_operator(InBlocks{chain, group, steps}), inputs);
      for (size_t index = 0; index < group.size(); ++index)
        gradients[group[index]] = sum_to(found[index], g.in[group[index]].shape());
    }
    return gradients;
  }
};

const Family family([] {
  declare<InBlocks>("_internal_attention", "Attention or its gradients, for a block of queries at a time.")
      .heavy();
});

}  // namespace

Value attend_in_blocks(const AttentionChain& chain, const Values& operands) {
  std::vector<std::string> steps;
  for (const auto& [op, chained] : chain.links) steps.push_back(text(operator_text(*op), "@", chained));
  return call(InBlocks{std::make_shared<const AttentionChain>(chain), {}, text(steps)}, operands);
}

}  // namespace mx
