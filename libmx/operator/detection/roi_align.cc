#include <cmath>
#include <numbers>

#include "regions.h"

namespace mx {
namespace {

/// A point on an axis, as two neighbouring pixels and their weights. Up to one pixel outside the
/// axis it takes the nearest edge, and further out nothing.
struct Neighbours {
  Neighbours(double position, int64_t size) : is_inside(position >= -1 && position <= size) {
    if (!is_inside) return;
    const double clamped = std::clamp<double>(position, 0, size - 1);
    const auto low = static_cast<int64_t>(clamped);
    taps = {{{low, 1 - (clamped - low)}, {std::min(low + 1, size - 1), clamped - low}}};
  }

  bool is_inside;
  std::array<Bins::Tap, 2> taps{};
};

/// Evenly spaced points in each bin along one side of a region.
struct Side {
  static constexpr int most_samples = 1024;

  Side(double start, double length, int64_t bins, int samples_asked) : start(start), bin_size(length / bins) {
    require(std::isfinite(start) && length >= 0, "a region starts at ", start, " and has size ", length,
            ", but must be finite and not reversed");
    const double needed = samples_asked > 0 ? samples_asked : std::ceil(bin_size);
    require(needed <= 16 * most_samples, "a region has bins of ", bin_size,
            " pixels, which are too many to sample; check rois and spatial_scale");
    samples = static_cast<int64_t>(needed);
  }

  double position(int64_t bin, int64_t sample) const {
    return start + ((bin + ((sample + 0.5) / samples)) * bin_size);
  }

  /// For each bin, the weight of each pixel in the mean of its points.
  Bins means(int64_t bins, int64_t size) const {
    Bins result;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto first = std::ssize(result.taps);
      for (int64_t sample = 0; sample < samples; ++sample) {
        for (const auto& [pixel, weight] : Neighbours(position(bin, sample), size).taps) {
          if (weight == 0) continue;
          // Points only move forwards, so a pixel seen before is one of the last two.
          const auto recent = result.taps.begin() + std::max(first, std::ssize(result.taps) - 2);
          const auto seen = std::ranges::find(recent, result.taps.end(), pixel, &Bins::Tap::pixel);
          (seen == result.taps.end() ? result.taps.emplace_back(pixel, 0) : *seen).weight += weight / samples;
        }
      }
      result.close();
    }
    return result;
  }

  double start;
  double bin_size;
  int64_t samples = 0;
};

struct AlignSettings : BinSettings {
  int samples = -1;

  void common_fields(Fields& f, const char* samples_name) {
    fields(f);
    f(samples_name, samples, "Points along each side of a bin; about one for each pixel unless positive.")
        .at_most(Side::most_samples);
  }
};

struct RoiAlign : AlignSettings {
  static constexpr const char* name = "_contrib_ROIAlign";
  static constexpr const char* adjoint = "_backward_ROIAlign";
  static constexpr const char* rois_doc = corner_rois_doc;
  static constexpr int64_t columns = 5;

  bool position_sensitive = false;
  bool aligned = false;

  void fields(Fields& f) {
    common_fields(f, "sample_ratio");
    f("position_sensitive", position_sensitive, "Each bin reads channels of its own.");
    f("aligned", aligned, "Coordinates count from the corner of the first pixel instead of its centre.");
  }

  Shape pooled_shape(const Shape& features) const {
    const int64_t groups = position_sensitive ? Shape(pooled_size).elements() : 1;
    require(features[1] % groups == 0, "data has shape ", features,
            ", but position_sensitive needs a multiple of ", groups, " channels");
    return join({features[1] / groups}, pooled_size);
  }

  /// `axis` is 0 for y and 1 for x.
  Bins along(int axis, const Shape& features, const double* region) const {
    const double start = region[1 - axis] * spatial_scale;
    const double length = (region[3 - axis] * spatial_scale) - start;
    const Side side(aligned ? start - 0.5 : start, aligned ? length : std::max(length, 1.0),
                    pooled_size[axis], samples);
    return side.means(pooled_size[axis], features[2 + axis]);
  }

  void list_bins(const Shape& features, const double* region, Bins& bins) const {
    const Bins rows = along(0, features, region);
    const Bins columns = along(1, features, region);
    for (int64_t bin = 0; bin < pooled_size[0] * pooled_size[1]; ++bin) {
      const int64_t first_row = position_sensitive ? bin * features[2] : 0;
      for (const Bins::Tap& y : rows[bin / pooled_size[1]]) {
        for (const Bins::Tap& x : columns[bin % pooled_size[1]])
          bins.taps.push_back({((first_row + y.pixel) * features[3]) + x.pixel, y.weight * x.weight});
      }
      bins.close();
    }
  }
};

struct RotatedRoiAlign : AlignSettings {
  static constexpr const char* name = "_contrib_RROIAlign";
  static constexpr const char* adjoint = "_backward_RROIAlign";
  static constexpr const char* rois_doc =
      "(region, 6): image, centre x and y, width, height, angle in degrees.";
  static constexpr int64_t columns = 6;

  void fields(Fields& f) { common_fields(f, "sampling_ratio"); }
  Shape pooled_shape(const Shape& features) const { return join({features[1]}, pooled_size); }

  void list_bins(const Shape& features, const double* region, Bins& bins) const {
    const double width = std::max(region[2] * spatial_scale, 1.0);
    const double height = std::max(region[3] * spatial_scale, 1.0);
    const Side down(-height / 2, height, pooled_size[0], samples);
    const Side across(-width / 2, width, pooled_size[1], samples);
    const double sine = std::sin(region[4] * std::numbers::pi / 180);
    const double cosine = std::cos(region[4] * std::numbers::pi / 180);
    const int64_t points = down.samples * across.samples;
    constexpr int64_t most_points = 1 << 24;
    require(points <= most_points / Shape(pooled_size).elements(), "a region of ", width, " by ", height,
            " pixels needs more than ", most_points, " points; check rois, spatial_scale and sampling_ratio");
    for (int64_t bin = 0; bin < pooled_size[0] * pooled_size[1]; ++bin) {
      for (int64_t point = 0; point < points; ++point) {
        const double v = down.position(bin / pooled_size[1], point / across.samples);
        const double u = across.position(bin % pooled_size[1], point % across.samples);
        const Neighbours rows((region[1] * spatial_scale) + (v * cosine) - (u * sine), features[2]);
        const Neighbours columns((region[0] * spatial_scale) + (u * cosine) + (v * sine), features[3]);
        if (!rows.is_inside || !columns.is_inside) continue;
        for (const Bins::Tap& y : rows.taps) {
          for (const Bins::Tap& x : columns.taps)
            bins.taps.push_back({(y.pixel * features[3]) + x.pixel, y.weight * x.weight / points});
        }
      }
      bins.close();
    }
  }
};

const Family family([] {
  declare_region_pooling<RoiAlign>(
      "Splits each region into bins, and averages bilinearly sampled points in each. Gradients treat the "
      "regions as constants.");
  declare_region_pooling<RotatedRoiAlign>(
      "Splits each rotated region into bins, and averages bilinearly sampled points in each. Gradients treat "
      "the regions as constants.");
});

}  // namespace
}  // namespace mx
