#include "box.h"
#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "regions.h"
#include "sample_points.h"

namespace mx {
namespace {

/// The whole pixels that the stretch from `low` to `high` touches on an axis of `size`. Edges are
/// worked out in float, since trained models depend on which way they round.
struct PixelRange {
  PixelRange(float low, float high, int64_t size) {
    require(!std::isnan(low) && !std::isnan(high), "a region has a corner that is not finite");
    begin = static_cast<int64_t>(std::clamp<double>(std::floor(low), 0, size));
    end = static_cast<int64_t>(std::clamp<double>(std::ceil(high), begin, size));
  }

  int64_t begin;
  int64_t end;
};

struct MaxPoolingSettings : BinSettings {
  void ports(Ports& p) const {
    p.input("data", "(batch, channel, height, width) features.");
    p.input("rois", corner_rois_doc).usually_same_dtype();
  }

  void infer(Inference& io) const {
    const int64_t regions = count_regions(io, 5);
    io.set_output(0, join({regions, io.shape(0)[1]}, pooled_size));
  }
};

/// Where the maximum of each bin is in the flattened features, or -1 if the bin is empty.
struct RoiMaxima : MaxPoolingSettings {
  void ports(Ports& p) const {
    MaxPoolingSettings::ports(p);
    p.output("output").of_dtype(DType::int64);
  }

  /// `axis` is 0 for y and 1 for x.
  std::vector<PixelRange> bins_along(int axis, const Shape& features, const float* corners) const {
    const float start = std::round(corners[1 - axis] * spatial_scale);
    const float length = std::max(std::round(corners[3 - axis] * spatial_scale) - start + 1, 1.0F);
    const float bin_size = length / pooled_size[axis];
    std::vector<PixelRange> bins;
    for (int64_t bin = 0; bin < pooled_size[axis]; ++bin)
      bins.emplace_back(start + std::floor(bin * bin_size), start + std::ceil((bin + 1) * bin_size),
                        features[2 + axis]);
    return bins;
  }

  template <class T>
  static int64_t find_maximum(const T* features, int64_t first_row, int64_t width, PixelRange rows,
                              PixelRange columns) {
    if (rows.begin == rows.end || columns.begin == columns.end) return -1;
    int64_t best = ((first_row + rows.begin) * width) + columns.begin;
    T maximum = features[best];
    for (int64_t row = first_row + rows.begin; row < first_row + rows.end; ++row) {
      for (int64_t pixel = (row * width) + columns.begin; pixel < (row * width) + columns.end; ++pixel) {
        const bool is_greater = features[pixel] > maximum || std::isnan(features[pixel]);
        best = is_greater ? pixel : best;
        maximum = is_greater ? features[pixel] : maximum;
      }
    }
    return best;
  }

  template <class T>
  void find(const KernelCall& call) const {
    const ReadAs<T> features(call.in[0]);
    const ReadAs<float> rois(call.in[1]);
    const Shape& shape = call.in[0].shape;
    const int64_t per_region = call.out[0].shape.product(1, 4);
    parallel_each(call.in[1].shape[0], 8 * per_region, [&](int64_t region) {
      const float* roi = rois.data() + (5 * region);
      int64_t* next = call.output<int64_t>(0) + (region * per_region);
      const int64_t image = image_of_region(roi[0], shape[0]);
      if (image < 0) return std::fill(next, next + per_region, -1);
      const std::vector<PixelRange> down = bins_along(0, shape, roi + 1);
      const std::vector<PixelRange> across = bins_along(1, shape, roi + 1);
      for (int64_t plane = image * shape[1]; plane < (image + 1) * shape[1]; ++plane) {
        for (const PixelRange& rows : down) {
          for (const PixelRange& columns : across)
            *next++ = find_maximum(features.data(), plane * shape[2], shape[3], rows, columns);
        }
      }
    });
  }

  void run(const KernelCall& call) const {
    call.in[0].dtype == DType::float64 ? find<double>(call) : find<float>(call);
  }
};

struct RoiPooling : MaxPoolingSettings {
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    const Value maxima = call("_internal_roi_maxima", c.in, c.attributes);
    return reshape(rows_or(reshape(c.in[0], {c.in[0].shape().elements(), 1}), maxima, 0), maxima.shape());
  }
};

/// Pooling in which each part of a region reads channels of its own.
struct SensitiveSettings {
  static constexpr float least_size = 0.1F;

  float spatial_scale = 1;
  int output_dim = 1;
  int pooled_size = 1;
  int group_size = 0;

  void leading_fields(Fields& f) {
    f("spatial_scale", spatial_scale, "Pixels of `data` for each unit of `rois`.").required().at_least(0);
    f("output_dim", output_dim, "Channels of the result.").required().at_least(1);
  }
  void pooled_size_field(Fields& f) {
    f("pooled_size", pooled_size, "Height and width of the result.").required().at_least(1);
  }
  Field& group_size_field(Fields& f) {
    return f("group_size", group_size,
             "Groups of channels along each side of a region; 0 gives one for each bin.")
        .at_least(0);
  }

  int64_t groups() const { return group_size > 0 ? group_size : pooled_size; }

  Shape pooled_shape(const Shape& features) const {
    const int64_t channels = checked_product(output_dim, groups() * groups());
    require(features[1] == channels, "data has shape ", features, ", but output_dim ", output_dim, " with ",
            groups(), " by ", groups(), " groups needs ", channels, " channels");
    return {output_dim, pooled_size, pooled_size};
  }
};

struct SensitivePooling : SensitiveSettings {
  static constexpr const char* name = "_contrib_PSROIPooling";
  static constexpr const char* adjoint = "_backward_PSROIPooling";
  static constexpr const char* rois_doc = corner_rois_doc;
  static constexpr int64_t columns = 5;

  void fields(Fields& f) {
    leading_fields(f);
    pooled_size_field(f);
    group_size_field(f);
  }

  PixelRange pixels_of(int64_t bin, float low, float high, int64_t size) const {
    const float start = std::round(low) * spatial_scale;
    const float bin_size =
        std::max(((std::round(high) + 1) * spatial_scale) - start, least_size) / pooled_size;
    return {(bin * bin_size) + start, ((bin + 1) * bin_size) + start, size};
  }

  void list_bins(const Shape& features, const double* region, Bins& bins) const {
    for (int64_t bin = 0; bin < int64_t{pooled_size} * pooled_size; ++bin) {
      const auto [down, across] = std::div(bin, int64_t{pooled_size});
      const PixelRange y = pixels_of(down, region[1], region[3], features[2]);
      const PixelRange x = pixels_of(across, region[0], region[2], features[3]);
      const int64_t group = (down * groups() / pooled_size * groups()) + (across * groups() / pooled_size);
      const double weight = 1.0 / ((y.end - y.begin) * (x.end - x.begin));
      for (int64_t row = y.begin; row < y.end; ++row) {
        for (int64_t column = x.begin; column < x.end; ++column)
          bins.taps.push_back({(((group * features[2]) + row) * features[3]) + column, weight});
      }
      bins.close();
    }
  }
};

/// Its points have the axes (class, region, bin in y, bin in x, sample in y, sample in x).
struct DeformableSensitivePooling : SensitiveSettings {
  static constexpr int rank = 6;

  int part_size = 0;
  int sample_per_part = 1;
  float trans_std = 0;
  bool no_trans = false;

  void fields(Fields& f) {
    leading_fields(f);
    group_size_field(f).required();
    pooled_size_field(f);
    f("part_size", part_size, "Parts with a shift of their own along each side; 0 gives one for each bin.")
        .at_least(0);
    f("sample_per_part", sample_per_part, "Points along each side of a bin.").at_least(1);
    f("trans_std", trans_std, "Unit of the shifts, as a part of the region's size.");
    f("no_trans", no_trans, "Leave out the shifts.");
  }

  void ports(Ports& p) const {
    p.input("data", "(batch, channel, height, width) features.");
    p.input("rois", corner_rois_doc).usually_same_dtype();
    p.input("trans", "(region, 2 * class, part, part) shifts in x and y.").only_if(!no_trans);
  }

  int64_t parts() const { return part_size > 0 ? part_size : pooled_size; }

  void infer(Inference& io) const {
    const int64_t regions = count_regions(io, 5);
    io.set_output(0, join({regions}, pooled_shape(io.shape(0))));
    if (no_trans) return;
    io.expect_input(2, {regions, unknown_size, parts(), parts()});
    const int64_t shifts = io.shape(2)[1];
    require(shifts > 0 && shifts % 2 == 0 && output_dim % (shifts / 2) == 0, "trans has shape ", io.shape(2),
            ", but needs 2 channels for each class, and the classes must divide output_dim ", output_dim);
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  /// For each bin along a side, which of `count` equal stretches it starts in.
  Value stretch_of_bins(Graph& graph, int64_t count) const {
    return call("floor", {positions(graph, pooled_size, DType::float64) * count / pooled_size});
  }

  static Value roi_column(const Call& c, int column) {
    return along_axis(slice_axis(cast(stop_gradient(c.in[1]), DType::float64), 1, column, column + 1), 1,
                      rank);
  }

  /// The points' y (`axis` 0) or x (1), in pixels.
  Value coordinates(const Call& c, int axis, int64_t classes) const {
    const Value start = call("round", {roi_column(c, 2 - axis)}) * spatial_scale;
    const Value end = (call("round", {roi_column(c, 4 - axis)}) + 1) * spatial_scale;
    const Value length = call("_maximum_scalar", {end - start}, {{"scalar", least_size}});
    const Value bins = along_axis(positions(c.graph, pooled_size, DType::float64), 2 + axis, rank);
    const Value samples = along_axis(positions(c.graph, sample_per_part, DType::float64), 4 + axis, rank);
    Value fraction = (bins + (samples / sample_per_part)) / pooled_size;
    if (!no_trans) {
      const int64_t regions = c.in[1].shape()[0];
      const Value pairs =
          reshape(cast(c.in[2], DType::float64), {regions, classes, parts() * 2, parts(), 1, 1});
      Value shifts =
          transpose(slice_axis(pairs, 2, (1 - axis) * parts(), (2 - axis) * parts()), {1, 0, 2, 3, 4, 5});
      for (const int side : {2, 3})
        shifts = call("take", {shifts, stretch_of_bins(c.graph, parts())}, {{"axis", side}});
      fraction = fraction + (shifts * trans_std);
    }
    return (start - 0.5) + (fraction * length);
  }

  Value expand(const Call& c) const {
    const Shape& data = c.in[0].shape();
    const int64_t classes = no_trans ? 1 : c.in[2].shape()[1] / 2;
    const int64_t group_rows = groups() * groups() * data[2];
    const Value y = coordinates(c, 0, classes);
    const Value x = coordinates(c, 1, classes);
    const auto is_near = [](const Value& at, int64_t size) { return (at >= -0.5) * (at <= size - 0.5); };
    // A point on the last row must get no gradient, since the row below belongs to another plane.
    const auto clamped = [](const Value& at, int64_t size) {
      const Value last = scalar_like(at, std::max<int64_t>(size - 1, 0));
      return select(at < last, masked(at, at >= 0), last);
    };

    // For each class, the planes of all images and groups are stacked into one tall image.
    const Value by_class = reshape(c.in[0], {data[0], classes, output_dim / classes, group_rows, data[3]});
    const Value tall = reshape(transpose(by_class, {1, 2, 0, 3, 4}),
                               {classes, output_dim / classes, data[0] * group_rows, data[3]});
    const Value stretches = stretch_of_bins(c.graph, groups());
    const Value group = (along_axis(stretches, 2, rank) * groups()) + along_axis(stretches, 3, rank);
    // `take` refuses an image past the batch. A negative one marks padding, which samples outside.
    const Value given = roi_column(c, 0);
    const Value in_batch = call("take", {positions(c.graph, data[0], DType::float64), call("relu", {given})},
                                {{"mode", "raise"}});
    const Value image = in_batch - (given < 0);
    const Value first_row = (image * group_rows) + (group * data[2]);
    const Value samples = sample_points(tall, first_row + clamped(y, data[2]), clamped(x, data[3]));

    const Value is_used = is_near(y, data[2]) * is_near(x, data[3]);
    const Value weights = is_used / call("_maximum_scalar", {sum_over(is_used, {4, 5})}, {{"scalar", 1}});
    const Value means = sum_over(
        samples * reshape(cast(weights, samples.dtype()), weights.shape().with_inserted(1, 1)), {5, 6});
    const Shape& result = c.out_types[0].shape;
    return transpose(reshape(means, result.permuted({1, 0, 2, 3})), {1, 0, 2, 3});
  }
};

const Family family([] {
  declare<RoiMaxima>("_internal_roi_maxima", "Where the maximum of each bin of each region is.")
      .heavy()
      .zero_gradient();
  declare<RoiPooling>("ROIPooling",
                      "Splits each region into bins of whole pixels, and takes the maximum of each.")
      .aliases({"_npx_roi_pooling"});
  declare_region_pooling<SensitivePooling>(
      "Splits each region into bins of whole pixels, and averages each over channels of its own.");
  declare<DeformableSensitivePooling>("_contrib_DeformablePSROIPooling",
                                      "Splits each region into bins, shifts them, and averages bilinearly "
                                      "sampled points in each over channels of its own.");
});

}  // namespace
}  // namespace mx
