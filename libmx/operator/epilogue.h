#pragma once

#include "mx/kernels/destination.h"
#include "mx/operator/declare.h"

/// \file
/// What the operators that the fusion pass makes have in common.

namespace mx {

void activation_fields(Fields& f, Activation& activation);
Attributes activation_settings(const Activation& activation);
/// The same as a step of its own.
Value activate(const Value& x, const Activation& activation);

/// Folds the epilogue's scale and shift into `inputs`, which are data, weight and perhaps a bias.
/// The scale broadcasts over the weight under `scale_shape`.
void fold_scale(Values& inputs, const Epilogue& epilogue, const Shape& scale_shape);

/// The settings of a float32 kernel whose inputs are data, a weight, and perhaps a bias, a residual and
/// slopes.
struct EpilogueSettings {
  bool has_bias = false;
  bool has_residual = false;
  bool has_slopes = false;
  Activation fused;

  /// Takes the rest of the epilogue, whose operands it appends to `inputs` as `fold_scale` leaves them.
  void take(const Epilogue& epilogue, Values& inputs);

  void fields(Fields& f);
  void epilogue_ports(Ports& p) const;
  int residual_input() const { return has_bias ? 3 : 2; }
  int slopes_input() const { return residual_input() + (has_residual ? 1 : 0); }
  void infer_epilogue(Inference& io, const Shape& result) const;
  Destination destination(const KernelCall& call, int64_t columns) const;
};

}  // namespace mx
