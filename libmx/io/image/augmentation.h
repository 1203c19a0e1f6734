#pragma once

#include "image/record_dataset.h"
#include "mx/operator/image/color.h"

namespace mx::io {

/// ImageRecordIter's steps from a file's bytes to an image of one size: resize, warp, pad, crop, colour.
class Augmentation {
 public:
  void fields(Fields& f);
  void open(int channels, Size size);
  Image apply(std::string_view bytes, RandomStream& random) const;

 private:
  bool warps() const;
  Image warp(const Image& image, RandomStream& random) const;
  /// Nothing if the image is too small for a plain crop.
  std::optional<Box> choose_crop(Size size, RandomStream& random) const;
  Box place(Size part, Size whole, RandomStream& random) const;
  Image enlarge(Image image, RandomStream& random) const;
  void change_colors(Image& image, RandomStream& random) const;

  int resize_ = -1;
  bool crops_at_random_ = false;
  bool crops_by_area_ = false;
  int max_angle_ = 0;
  int angle_ = -1;
  std::string angle_list_;
  Dims angles_;
  float max_ratio_ = 0;
  std::optional<float> min_ratio_;
  float max_shear_ = 0;
  int max_crop_ = -1;
  int min_crop_ = -1;
  float max_scale_ = 1;
  float min_scale_ = 1;
  float max_area_ = 1;
  float min_area_ = 1;
  float max_side_ = 1e10F;
  float min_side_ = 0;
  Colors::Jitter jitter_;
  float lighting_ = 0;
  int max_hue_ = 0;
  int max_saturation_ = 0;
  int max_lightness_ = 0;
  int fill_ = 255;
  InterpolationChoice interpolation_;
  int pad_ = 0;

  int channels_ = 0;
  Size size_;
};

}  // namespace mx::io
