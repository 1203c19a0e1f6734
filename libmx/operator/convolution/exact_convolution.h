#pragma once

#include "mx/kernels/convolution.h"
#include "window_settings.h"

namespace mx {

/// The settings of the channels-last convolution kernels.
struct ExactConvolution : ExactWindow {
  int64_t channels = 1;
  int64_t filters = 1;
  int64_t groups = 1;

  void fields(Fields& f) {
    ExactWindow::fields(f);
    f("channels", channels, "Channels of the data.").at_least(0);
    f("filters", filters, "Channels of the output.").at_least(0);
    f("groups", groups, "Number of independent groups of channels.").at_least(1);
  }

  void validate() {
    ExactWindow::validate();
    require(channels % groups == 0 && filters % groups == 0, "groups must divide channels and filters");
  }

  ConvolutionGeometry geometry() const { return {window, channels, filters, groups}; }
  Shape data_shape() const { return input_shape(channels); }
  Shape weight_shape() const { return join({filters, channels / groups}, kernel); }
  Shape result_shape() const { return output_shape(filters); }

  double multiply_adds(std::span<const TensorType> /*inputs*/,
                       std::span<const TensorType> /*outputs*/) const {
    const int64_t per_result = weight_shape().without(0).elements();
    return static_cast<double>(result_shape().elements()) * static_cast<double>(per_result);
  }

  /// The attributes that give these settings.
  Attributes settings() const {
    return with(exact(batch, image, positions),
                {{"channels", channels}, {"filters", filters}, {"groups", groups}});
  }
};

/// A convolution with a kernel of one, over the rows of `data` as an image.
ExactConvolution pointwise_convolution(const Shape& data, int64_t filters, int64_t groups);

/// The convolution of `inputs` (data, weight, perhaps bias), or its adjoint in the data, followed by
/// `epilogue`: one step, with the scale folded into packed weights. Empty where the kernels cannot do that.
Value fuse_convolution(const ExactConvolution& convolution, bool is_transposed, const Values& inputs,
                       const Epilogue& epilogue);

}  // namespace mx
