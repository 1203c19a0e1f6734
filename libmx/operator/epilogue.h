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

/// The settings of a float32 kernel whose inputs are data, a weight, and perhaps a bias and a residual.
struct EpilogueSettings {
  bool has_bias = false;
  bool has_residual = false;
  Activation fused;

  /// For `inputs` as `fold_scale` leaves them.
  static EpilogueSettings of(const Values& inputs, const Epilogue& epilogue) {
    return {inputs.size() > 2, static_cast<bool>(epilogue.residual), epilogue.activation};
  }

  void fields(Fields& f);
  void epilogue_ports(Ports& p) const;
  int residual_input() const { return has_bias ? 3 : 2; }
  void infer_epilogue(Inference& io, const Shape& result) const;
  Destination destination(const KernelCall& call, int64_t columns) const;
};

}  // namespace mx
