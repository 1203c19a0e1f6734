#pragma once

#include "mx/kernels/convolution.h"

/// \file
/// oneDNN's side of convolution.h, for geometries of which PackedConvolution::is_available holds.

namespace mx::onednn {

void convolve(const ConvolutionGeometry& geometry, const float* data, const float* weight, const float* bias,
              float* output);
void convolve_to_data(const ConvolutionGeometry& geometry, const float* output, const float* weight,
                      float* data);
void convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                        float* weight);

}  // namespace mx::onednn
