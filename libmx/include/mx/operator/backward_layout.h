#pragma once

#include "mx/graph/operator.h"

namespace mx {

/// What the hand-written backward function of an operator reads and writes. Each list has a flag for each
/// input or each output of that operator.
struct BackwardNeeds {
  std::vector<bool> out_grads;
  std::vector<bool> inputs;
  std::vector<bool> outputs;
  std::vector<bool> in_grads;
};

/// The operands of one step that runs such a function: the needed output gradients, inputs and outputs, in
/// that order. Its results are the input gradients. It travels in an attribute, like all that sets steps
/// apart.
class BackwardLayout {
 public:
  static constexpr const char* key = "__backward_layout__";

  /// An array of the forward step, and where it is among the operands or results; -1 if nowhere.
  struct Slot {
    TensorType type;
    int position = -1;
  };

  BackwardLayout() = default;
  explicit BackwardLayout(const Attributes& attributes);

  /// Appends the step, an operator of `backward`, and returns the gradient of each input.
  static Values apply(const Definition& backward, const Grad& g, const BackwardNeeds& needs);

  void ports(Ports& ports) const;
  void infer(Inference& io) const;

  std::vector<Slot> out_grads;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Slot> in_grads;

 private:
  int operand_count_ = 0;
  int result_count_ = 0;
};

}  // namespace mx
