#pragma once

#include "mx/kernels/convolution.h"
#include "mx/operator/quantized.h"
#include "window_settings.h"

/// \file
/// The primitives of convolution. Images are channels-last; weights are (filters, channels / groups,
/// kernel...).

namespace mx {

struct FilterWindow : PaddedWindow {
  int64_t groups = 1;

  void fields(Fields& f);
  /// For a weight of that shape.
  ConvolutionGeometry geometry(const SlidingWindow& window, const Shape& weight) const;
};

/// `inputs` are data, weight and perhaps a bias.
Value convolve(const FilterWindow& window, const Values& inputs);
/// The adjoint in the data, or transposed convolution.
Value convolve_to_data(const FilterWindow& window, const Values& inputs);

/// The exact int32 sums of a convolution.
Value integer_convolve(const FilterWindow& window, const IntegerFactors& factors);
/// The window of a step that `convolve` has made, or null.
const FilterWindow* window_of_convolution(const Operator& op);

/// `convolve` or `convolve_to_data` followed by `epilogue`: one step, with the scale folded into packed
/// weights. Empty where the kernels cannot do that.
Value fuse_convolution(const FilterWindow& window, bool is_transposed, const Values& inputs,
                       const Epilogue& epilogue);
/// The same for a kernel of one, over data of any rank. The weight is (filters, channels / groups).
Value fuse_pointwise(int64_t groups, const Values& inputs, const Epilogue& epilogue);

}  // namespace mx
