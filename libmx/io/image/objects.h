#pragma once

#include "mx/graph/fields.h"
#include "mx/operator/image/image.h"
#include "mx/resource/random.h"

namespace mx::io {

using namespace image;

/// A rectangle in fractions of an image's width and height.
struct Region {
  float left = 0;
  float top = 0;
  float right = 1;
  float bottom = 1;

  float width() const { return right - left; }
  float height() const { return bottom - top; }
  float area() const { return width() * height(); }
  float area_shared_with(const Region& other) const;
};

/// The labels of an image for detection: the lengths of a header and of an object, the rest of the
/// header, and then each object's class, left, top, right, bottom, and perhaps more.
class Objects {
 public:
  explicit Objects(std::vector<float> labels);

  const std::vector<float>& labels() const { return labels_; }
  size_t count() const { return (labels_.size() - header_length_) / object_length_; }
  Region region(size_t object) const;

  void mirror();
  /// Makes `view`, which may reach outside the image, the new image. Regions are cut off at its edges.
  void move_into(const Region& view);
  void remove(size_t object);

 private:
  void set_region(size_t object, const Region& region);
  size_t start(size_t object) const { return header_length_ + (object * object_length_); }

  std::vector<float> labels_;
  size_t header_length_;
  size_t object_length_;
};

/// Random crops that keep enough of an image's objects, as SSD is trained with.
class CropSampler {
 public:
  void fields(Fields& f);
  void validate();
  /// A crop, with `objects` moved into it; or nothing, if no attempt met the constraints.
  std::optional<Region> crop(Size size, Objects& objects, RandomStream& random) const;

 private:
  enum class Emit : uint8_t { center, overlap };

  /// A range for each sampler.
  struct Ranges {
    std::vector<float> low;
    std::vector<float> high;

    bool holds(size_t sampler, float value) const {
      return (low[sampler] <= 0 || value >= low[sampler]) && (high[sampler] >= 1 || value <= high[sampler]);
    }
  };

  std::optional<Region> draw(size_t sampler, Size size, RandomStream& random) const;
  bool suits(size_t sampler, const Region& crop, const Region& object) const;
  bool keeps(const Region& crop, const Region& object) const;

  Ranges scales_{{0}, {1}};
  Ranges ratios_{{1}, {1}};
  Ranges overlaps_{{0}, {1}};
  Ranges sample_coverages_{{0}, {1}};
  Ranges object_coverages_{{0}, {1}};
  int samplers_ = 1;
  Emit emit_ = Emit::center;
  float emit_threshold_ = 0.3F;
  Dims trials_ = {25};
};

}  // namespace mx::io
