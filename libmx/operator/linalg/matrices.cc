#include "matrices.h"

namespace mx {

void OnePerMatrix::infer(Inference& io) const {
  const Shape batch = batch_of(square_matrices_of(io, 0));
  for (int output = 0; output < io.output_count(); ++output)
    io.set_output(output, batch.empty() && !gives_scalars ? Shape{1} : batch);
}

void matrix_ports(Ports& p, int outputs) {
  p.input("A");
  p.numbered_outputs(outputs);
}

const Shape& square_matrices_of(const Inference& io, int input) {
  const Shape& shape = matrices_of(io, input);
  require(shape.back() == shape[shape.rank() - 2], io.input_name(input), " has shape ", shape,
          ", but its matrices must be square");
  return shape;
}

Value transposed(const Value& matrices) {
  Dims order = other_axes(matrices.rank());
  std::swap(order[matrices.rank() - 2], order.back());
  return transpose(matrices, order);
}

Value identity_like(const Value& matrices) {
  return call("_linalg_makediag", {full(matrices.graph(), {matrices.shape().back()}, matrices.dtype(), 1)});
}

Value triangle_of(const Value& matrices, bool is_lower) {
  const Attributes side = {{"lower", is_lower}};
  return call("_linalg_maketrian", {call("_linalg_extracttrian", {matrices}, side)}, side);
}

Value solve_lower(const Value& lower, const Value& b, bool is_transposed) {
  return call("_linalg_trsm", {lower, b}, {{"transpose", is_transposed}});
}

Value unless_zero(const Value& x, const Value& divisor) {
  return masked(x / (divisor + equal(divisor, 0)), divisor);
}

}  // namespace mx
