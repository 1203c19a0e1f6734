#pragma once

#include "mx/common/function_ref.h"
#include "mx/common/tensor.h"
#include "mx/graph/fields.h"
#include "mx/operator/image/image.h"

namespace mx::io {

using namespace image;

/// Turns an image into a row of a batch: ((pixel - mean) * contrast + illumination) * scale / deviation,
/// with the channels first.
struct Normalization {
  /// What is drawn for each image.
  struct Variation {
    bool is_mirrored = false;
    float contrast = 1;
    float illumination = 0;
  };

  /// Calls its argument with each image of the data.
  using Images = FunctionRef<void(FunctionRef<void(const Image&)>)>;

  void fields(Fields& f, bool is_listed);
  /// Checks the settings, and loads the mean image. If there is no such file, it is made from `images`.
  void open(const TensorType& type, Images images);
  /// `image` has the size of `target`.
  void write(const Image& image, const Variation& variation, const View& target) const;

  std::string mean_path;
  std::array<float, 4> means = {0, 0, 0, 0};
  std::array<float, 4> deviations = {1, 1, 1, 1};
  float scale = 1;

 private:
  void write_floats(const Image& image, const Variation& variation, float* target) const;
  void save_mean_image(const Shape& shape, Images images) const;

  std::vector<float> mean_image_;
};

}  // namespace mx::io
