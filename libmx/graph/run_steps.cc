#include "mx/graph/graph.h"
#include "mx/resource/scratch.h"

namespace mx {

void run_steps(const Graph& graph, std::span<const View> inputs,
               FunctionRef<void(size_t, const View&)> take) {
  std::vector<std::shared_ptr<ScratchView>> owned(graph.types.size());
  std::vector<View> views(graph.types.size());
  for (size_t input = 0; input < inputs.size(); ++input) views[graph.inputs[input]] = inputs[input];
  std::vector<int> readers = graph.count_readers();
  for (const Step& step : graph.steps) {
    const ValueId first = step.outputs[0];
    SmallVector<View> operands;
    for (const ValueId input : step.inputs) {
      const bool is_free = owned[input] && readers[input] == 1 && graph.types[input] == graph.types[first];
      if (is_free && step.op->may_overwrite(0, operands.size())) owned[first] = owned[input];
      operands.push_back(views[input]);
    }
    SmallVector<View> results;
    for (const ValueId output : step.outputs) {
      const TensorType& type = graph.types[output];
      if (!owned[output]) owned[output] = std::make_shared<ScratchView>(type.shape, type.dtype);
      results.push_back(views[output] = *owned[output]);
    }
    step.op->run({operands, results});
    for (const ValueId input : step.inputs) {
      if (--readers[input] == 0) owned[input] = nullptr;
    }
  }
  for (size_t output = 0; output < graph.outputs.size(); ++output) take(output, views[graph.outputs[output]]);
}

View view_of_content(const TensorType& type) {
  return {const_cast<char*>(type.content->data()), type.shape, type.dtype};
}

Content content_of(const View& values) {
  return std::make_shared<const std::vector<char>>(values.as<char>(), values.as<char>() + values.bytes());
}

}  // namespace mx
