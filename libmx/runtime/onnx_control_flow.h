#pragma once

#include "with_bodies.h"

namespace mx {

/// ONNX's If, Loop and Scan. Their inputs are the `arguments` that ONNX lists, and then what the bodies use
/// from outside. Each variable of a body has a tag with the number of its input.
struct OnnxBodies : WithBodies {
  enum class Kind : uint8_t { branch, loop, scan };

  Kind kind = Kind::branch;
  int64_t arguments = 1;
  int64_t scanned = 0;
  Dims input_axes;
  Dims input_directions;
  Dims output_axes;
  Dims output_directions;

  void fields(Fields& f);
  void validate();
  void infer_dtypes(Inference& io) const;
  void infer(Inference& io) const;

  /// Which variables of a body are weights, if these inputs are.
  std::vector<bool> weights_of(size_t body, const std::vector<bool>& is_weight) const;
  Arrays call(const Bodies& bodies, std::span<const NDArray> given) const;

  /// A loop's first inputs are its limit and its condition, and its body's first output is the next
  /// condition.
  int64_t first_state() const { return kind == Kind::loop ? 2 : 0; }
  int64_t state_count() const { return kind == Kind::branch ? 0 : arguments - first_state() - scanned; }
  int64_t first_result() const { return kind == Kind::loop ? 1 : 0; }

 private:
  std::vector<TensorType> body_outputs(size_t body, std::vector<TensorType> inputs) const;
  Arrays repeat(const Bodies& bodies, std::span<const NDArray> given,
                FunctionRef<bool(int64_t, Arrays&)> prepare) const;
};

}  // namespace mx
