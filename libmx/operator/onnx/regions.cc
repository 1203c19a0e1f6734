#include "declare_onnx.h"
#include "index/true_positions.h"
#include "sample_points.h"

/// \file
/// Operators on boxes and points in images.

namespace mx {
namespace {

Value suppress_boxes(const OnnxCall& c) {
  const Shape& shape = c[1].shape();
  require(shape.rank() == 3 && c[0].shape() == Shape{shape[0], shape[2], 4}, "boxes ", c[0].shape(),
          " and scores ", shape, " must be (batch, box, 4) and (batch, class, box)");
  Value boxes = c[0];
  const bool is_centred = c.flag("center_point_box");
  if (!is_centred) {  // any two opposite corners may be given
    const Values corners = {slice_axis(boxes, 2, 0, 2), slice_axis(boxes, 2, 2, 4)};
    boxes = concat({call("broadcast_minimum", corners), call("broadcast_maximum", corners)}, 2);
  }
  const Value rows =
      concat({with_unit_axis(c[1], 3), broadcast_to(with_unit_axis(boxes, 1), join(shape, {4}))}, 3);
  const Value survivors = call("_internal_nms_survivors", {rows},
                               {{"score_index", 0},
                                {"coord_start", 1},
                                {"overlap_thresh", c.read_real(3, 0)},
                                {"valid_thresh", c.read_real(4, -HUGE_VAL)},
                                {"in_format", is_centred ? "center" : "corner"}});
  const Value best =
      flattened(slice_axis(survivors, 2, 0, std::clamp<int64_t>(c.read_integer(2, 0), 0, shape[2])));
  const Value kept = take(best, true_positions(best >= 0), 0);
  if (kept.shape()[0] == 0) return full(c.graph, {0, 3}, DType::int64, 0);
  return transpose(call("_unravel_index", {kept}, {{"shape", shape}}), {1, 0});
}

Value align_regions(const OnnxCall& c) {
  c.choice("mode", {"avg"});
  const Value regions = concat({with_unit_axis(cast(c[2], c[1].dtype()), 1), c[1]}, 1);
  const int64_t samples = c.integer("sampling_ratio", 0);
  return call("_contrib_ROIAlign", {c[0], regions},
              {{"pooled_size", Dims{c.integer("output_height", 1), c.integer("output_width", 1)}},
               {"spatial_scale", c.real("spatial_scale", 1)},
               {"sample_ratio", samples > 0 ? samples : -1},
               {"aligned", c.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) ==
                               "half_pixel"}});
}

/// From [-1, 1] to the pixels of an axis.
Value grid_to_pixels(const OnnxCall& c, const Value& grid, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  const double margin = c.flag("align_corners") ? 0 : 0.5;
  const double width = last + (2 * margin);
  Value from_edge = (grid + 1) * (width / 2);
  const std::string_view padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  if (padding == "reflection" && width > 0)
    from_edge = width - call("abs", {call("_mod_scalar", {from_edge}, {{"scalar", 2 * width}}) - width});
  const Value pixels = padding == "zeros" ? from_edge - margin : clip(from_edge - margin, 0, last);
  return c.choice("mode", {"linear", "bilinear", "nearest"}) == "nearest" ? call("_npi_rint", {pixels})
                                                                          : pixels;
}

Value grid_sample(const OnnxCall& c) {
  require(c[0].rank() == 4 && c[1].rank() == 4, "libmx samples only images of two spatial axes");
  const auto coordinate = [&](int index) {
    return grid_to_pixels(c, entry_at(cast(c[1], c[0].dtype()), 3, index), c[0].shape()[3 - index]);
  };
  return sample_points(c[0], coordinate(1), coordinate(0));
}

const Family family([] {
  onnx("NonMaxSuppression",
       {.reads = {2, 3, 4}, .attributes = {"center_point_box"}, .gives = int64s, .reads_results = true},
       suppress_boxes);
  onnx("RoiAlign",
       {.inputs = 3,
        .attributes = {"coordinate_transformation_mode", "mode", "output_height", "output_width",
                       "sampling_ratio", "spatial_scale"}},
       align_regions);
  onnx("MaxRoiPool", {.inputs = 2, .attributes = {"pooled_shape", "spatial_scale"}}, [](const OnnxCall& c) {
    return call("ROIPooling", {c[0], c[1]},
                {{"pooled_size", c.integers("pooled_shape")}, {"spatial_scale", c.real("spatial_scale", 1)}});
  });
  onnx("GridSample", {.inputs = 2, .attributes = {"align_corners", "mode", "padding_mode"}}, grid_sample);
});

}  // namespace
}  // namespace mx
