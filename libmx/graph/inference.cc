#include "mx/graph/inference.h"

#include "mx/common/error.h"
#include "mx/graph/operator.h"

namespace mx {
namespace {

// Ends a rule that needs a shape which is not known yet. Not a std::exception, so that no handler
// for errors catches it on the way.
struct NotYetKnown {};

void check_shape(const Shape& shape, const std::string& name) {
  require(shape.rank() <= max_rank, name, " would have ", shape.rank(), " axes; the limit is ", max_rank);
  for (const int64_t size : shape)
    require(size >= unknown_size, name, " would have the negative shape ", shape);
}

}  // namespace

void Inference::infer_shapes() {
  try {
    op_.infer(*this);
  } catch (const NotYetKnown&) {
    return;
  }
}

void Inference::infer_dtypes() { op_.infer_dtypes(*this); }

const std::string& Inference::input_name(int input) const { return op_.inputs()[input].name; }

const Shape& Inference::shape(int input) const {
  if (!partial_input(input).is_known()) throw NotYetKnown();  // NOLINT(bugprone-std-exception-baseclass)
  return partial_input(input);
}

const Shape& Inference::shape(int input, int rank, const char* meaning) const {
  const Shape& partial = partial_input(input);
  require(!partial.has_rank() || partial.rank() == rank, input_name(input), " has shape ", partial,
          ", but must have ", rank, " axes: ", meaning);
  return shape(input);
}

void Inference::expect_input(int input, const Shape& shape) {
  check_shape(shape, input_name(input));
  Shape& actual = inputs_[input].shape;
  if (actual.merge(shape)) return;
  if (input == 0) fail(input_name(0), " has shape ", actual, ", but must have shape ", shape);
  fail(input_name(input), " has shape ", actual, ", but ", input_name(0), " ", partial_input(0), " needs ",
       shape);
}

void Inference::set_output(int output, const Shape& shape) {
  const std::string& name = op_.outputs()[output].name;
  check_shape(shape, name);
  Shape& actual = outputs_[output].shape;
  require(actual.merge(shape), name, " has shape ", actual, ", but the inputs and attributes give ", shape);
}

void Inference::same_shape(int inputs) {
  if (inputs < 0) inputs = input_count();
  Shape common = Shape::unknown();
  for (int input = 0; input < inputs; ++input) {
    expect_input(input, common);
    common = partial_input(input);
  }
  set_output(0, common);
  for (int input = 0; input < inputs; ++input) expect_input(input, partial_output(0));
}

void Inference::expect_dtype(int input, DType dtype) {
  DType& actual = inputs_[input].dtype;
  if (dtype == DType::unknown || actual == dtype) return;
  require(actual == DType::unknown, input_name(input), " has dtype ", actual, ", but must have dtype ", dtype,
          " to match the other arrays");
  actual = dtype;
}

void Inference::set_output_dtype(int output, DType dtype) {
  DType& actual = outputs_[output].dtype;
  if (dtype == DType::unknown || actual == dtype) return;
  require(actual == DType::unknown, op_.outputs()[output].name, " has dtype ", actual,
          ", but the inputs and attributes give ", dtype);
  actual = dtype;
}

void Inference::dtypes_by_ports() {
  DType shared = DType::unknown;
  for (int input = 0; input < input_count() && shared == DType::unknown; ++input) {
    if (op_.inputs()[input].dtype_rule == DTypeRule::same) shared = dtype(input);
  }
  for (int output = 0; output < output_count() && shared == DType::unknown; ++output) {
    if (op_.outputs()[output].dtype == DType::unknown) shared = output_dtype(output);
  }
  for (int input = 0; input < input_count(); ++input) {
    const DTypeRule rule = op_.inputs()[input].dtype_rule;
    if (rule == DTypeRule::same || (rule == DTypeRule::same_unless_given && dtype(input) == DType::unknown)) {
      expect_dtype(input, shared);
    }
  }
  for (int output = 0; output < output_count(); ++output) {
    const DType own = op_.outputs()[output].dtype;
    set_output_dtype(output, own == DType::unknown ? shared : own);
  }
}

void infer_outputs(const Operator& op, std::span<TensorType> inputs, std::span<TensorType> outputs) {
  op.check_input_count(inputs.size());
  Inference io(op, inputs, outputs);
  io.infer_dtypes();
  io.infer_shapes();
  const bool may_read = op.traits().reads_values || op.traits().reads_content;
  if ((may_read && op.is_expansion()) || !op.subgraphs().empty()) return;
  for (size_t output = 0; output < outputs.size(); ++output) {
    require(outputs[output].is_known(), "cannot infer ", op.outputs()[output].name, "; so far it is ",
            outputs[output]);
  }
}

}  // namespace mx
