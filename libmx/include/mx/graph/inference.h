#pragma once

#include <span>

#include "mx/common/error.h"
#include "mx/common/tensor.h"

namespace mx {

class Operator;

/// What an operator's rules see of its inputs and outputs. They add knowledge in either direction,
/// and run again until nothing changes. A contradiction fails, with names and shapes.
class Inference {
 public:
  Inference(const Operator& op, std::span<TensorType> inputs, std::span<TensorType> outputs)
      : op_(op), inputs_(inputs), outputs_(outputs) {}

  /// Applies the operator's rules.
  void infer_shapes();
  void infer_dtypes();

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  const std::string& input_name(int input) const;

  /// The complete shape of an input. If it is not known yet, the rule ends here for now.
  const Shape& shape(int input) const;
  /// The same, failing unless it has `rank` axes; `meaning` is as in "(batch, channel, height, width)".
  const Shape& shape(int input, int rank, const char* meaning) const;
  /// The same, failing if it has fewer than `rank` axes.
  const Shape& shape_of_at_least(int input, int rank, std::string_view meaning = {}) const {
    require(shape(input).rank() >= rank, input_name(input), " has shape ", shape(input),
            ", but must have at least ", rank, rank == 1 ? " axis" : " axes", meaning.empty() ? "" : ": ",
            meaning);
    return shape(input);
  }
  /// What is known so far, for rules that work with missing sizes or from outputs to inputs.
  const Shape& partial_input(int input) const { return inputs_[input].shape; }
  const Shape& partial_output(int output) const { return outputs_[output].shape; }

  /// All that is known so far, with the content.
  const TensorType& input_type(int input) const { return inputs_[input]; }
  const TensorType& output_type(int output) const { return outputs_[output]; }
  void set_content(int output, Content content) { outputs_[output].content = std::move(content); }

  /// States an input's shape, such as that of a weight. It may hold unknown sizes.
  void expect_input(int input, const Shape& shape);
  void set_output(int output, const Shape& shape);
  /// The first `inputs` inputs, or all of them, and the first output have one shape.
  void same_shape(int inputs = -1);

  DType dtype(int input) const { return inputs_[input].dtype; }
  DType output_dtype(int output) const { return outputs_[output].dtype; }
  /// These two do nothing when given DType::unknown.
  void expect_dtype(int input, DType dtype);
  void set_output_dtype(int output, DType dtype);
  /// The default rule: one dtype for all, except where the ports say otherwise.
  void dtypes_by_ports();

 private:
  const Operator& op_;
  std::span<TensorType> inputs_;
  std::span<TensorType> outputs_;
};

}  // namespace mx
