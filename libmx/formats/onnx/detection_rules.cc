#include <cmath>

#include "mx/common/parse.h"
#include "rules.h"

/// \file
/// Rules for detection. MXNet's operators give a fixed number of rows for each image, with -1 in the spare
/// ones. Values here are (image, box, column).

namespace mx::onnx_file {
namespace {

Written column(const Written& rows, int64_t first, int64_t count = 1) {
  return slice(rows, 2, first, first + count);
}
Written kept_or(const Written& is_kept, const Written& rows, double other) {
  return node("Where", {is_kept, rows, number(rows, other)});
}

/// The rows of the best `count` boxes of each image that are valid, and then others. Of equal ones, the
/// earlier comes first.
Written best_rows(const Written& rows, const Written& scores, const Written& is_valid, const Written& count) {
  const Written order = nodes("TopK", {kept_or(is_valid, scores, -HUGE_VAL), count}, {{"axis", 1}}, 2)[1];
  return node("GatherND", {rows, order}, {{"batch_dims", 1}});
}

Written at_most(const Written& count, int64_t limit) {
  return limit > 0 ? node("Min", {count, integers(count, {limit})}) : count;
}

/// Scores that keep the boxes in their order.
Written falling_scores(const Written& rows) {
  const Written places = unsqueeze(cast(positions_along(rows, 1), DType::float32), {1});
  return cast(size_of_axis(rows, 1), DType::float32) - places;
}

Written corners_from_centres(const Written& centres, const Written& sizes) {
  const Written half = sizes * number(sizes, 0.5);
  return concat({centres - half, centres + half}, 2);
}

/// Which of the sorted, valid boxes overlap no earlier one that stays. `classes` may be empty.
Written survivors(const Written& corners, const Written& is_valid, const Written& classes,
                  float most_overlap) {
  // ONNX would turn a box whose far corner comes first around. For MXNet it has no area.
  const Written boxes =
      concat({column(corners, 0, 2), node("Max", {column(corners, 0, 2), column(corners, 2, 2)})}, 2);
  Written takes_part = is_valid;
  if (!classes.name.empty()) {
    const Written ids = kept_or(is_valid, cast(classes, DType::int64), 0);
    const auto extreme = [&](const char* op) { return node(op, {ids}, {{"keepdims", 0}}); };
    const Written all =
        node("Range", {extreme("ReduceMin"), extreme("ReduceMax") + number(ids, 1), number(ids, 1)});
    takes_part = node("And", {is_valid, node("Equal", {ids, all})});
  }
  const Written scores =
      node("Transpose", {kept_or(takes_part, falling_scores(boxes), 0)}, {{"perm", Dims{0, 2, 1}}});
  const Written chosen =
      node("NonMaxSuppression", {cast(boxes, DType::float32), scores, size_of_axis(boxes, 1),
                                 number(scores, most_overlap), number(scores, 0.5)});
  const Written places = node("Gather", {chosen, integers(chosen, {0, 2})}, {{"axis", 1}});
  const Written none = node("Expand", {number(chosen, 0), node("Shape", {is_valid})});
  return cast(node("ScatterND", {none, places, slice(chosen, 1, 2) + number(chosen, 1)}), DType::boolean);
}

Written suppress_boxes(const Layer& l) {
  require(l.integer("topk") != 0 && l.word("in_format") == l.word("out_format"),
          "topk must not be 0, and the formats must be equal");
  const Written count = size_of_axis(l[0], -2);
  const Written all =
      node("Reshape", {l[0], concat({integers(count, {-1}), count, size_of_axis(l[0], -1)}, 0)});
  const int64_t id = l.integer("id_index");
  const auto validity = [&](const Written& rows) {
    Written is_likely =
        node("Greater", {column(rows, l.integer("score_index")), number(rows, l.real("valid_thresh"))});
    if (id < 0) return is_likely;
    const Written classes = cast(column(rows, id), DType::int64);
    return node("And", {is_likely,
                        node("Not", {node("Equal", {classes, number(classes, l.real("background_id"))})})});
  };
  const Written considered = at_most(count, l.integer("topk"));
  const Written rows = best_rows(all, column(all, l.integer("score_index")), validity(all), considered);
  const int64_t first = l.integer("coord_start");
  const Written corners = l.word("in_format") == "corner"
                              ? column(rows, first, 4)
                              : corners_from_centres(column(rows, first, 2), column(rows, first + 2, 2));
  const Written classes = id < 0 || l.flag("force_suppress") ? Written() : column(rows, id);
  const Written stays =
      survivors(corners, validity(rows), classes, static_cast<float>(l.real("overlap_thresh")));
  const Written kept = best_rows(kept_or(stays, rows, -1), falling_scores(rows), stays, considered);
  const Written pads = concat({integers(count, {0}), count - considered}, 0);
  return node("Reshape",
              {node("Pad", {kept, pads, number(kept, -1), integers(count, {1})}), node("Shape", {l[0]})});
}

Written decode_boxes(const Layer& l) {
  std::vector<float> variances;
  for (const std::string_view item : split_tuple(l.word("variances")))
    variances.push_back(static_cast<float>(parse_real(item)));
  const Written offsets =
      reshape(l[1], {0, -1, 4}) * cast(l[1].writer->add_constant(view_of(variances.data(), {4})), l[1].dtype);
  const Written sizes = column(l[2], 2, 2) - column(l[2], 0, 2);
  const Written centres = (column(l[2], 0, 2) + column(l[2], 2, 2)) * number(sizes, 0.5);
  const Written boxes = corners_from_centres((column(offsets, 0, 2) * sizes) + centres,
                                             node("Exp", {column(offsets, 2, 2)}) * sizes);
  return l.flag("clip") ? node("Clip", {boxes, number(boxes, 0), number(boxes, 1)}) : boxes;
}

// Suppressed rows keep all but their class, and so do those beyond `nms_topk`, in the order of their anchors.
Written detect_objects(const Layer& l) {
  const int64_t background = l.integer("background_id");
  Written chances = node("Transpose", {l[0]}, {{"perm", Dims{0, 2, 1}}});
  if (background >= 0)
    chances = concat({column(chances, 0, background), slice(chances, 2, background + 1)}, 2);
  const Written scores = node("ReduceMax", {chances, integers(chances, {2})});
  const Written all =
      concat({cast(node("ArgMax", {chances}, {{"axis", 2}}), scores.dtype), scores, decode_boxes(l)}, 2);
  const Written is_found = node("GreaterOrEqual", {scores, number(scores, l.real("threshold"))});
  const Written count = size_of_axis(l[0], 2);
  const Written found = kept_or(is_found, all, -1);
  Written unsorted = best_rows(found, falling_scores(all), is_found, count);
  const auto threshold = static_cast<float>(l.real("nms_threshold"));
  if (threshold <= 0 || threshold > 1) return unsorted;

  const Written considered = at_most(count, l.integer("nms_topk"));
  const Written rows = best_rows(found, scores, is_found, considered);
  const Written classes = column(rows, 0);
  const Written stays =
      survivors(column(rows, 2, 4), node("GreaterOrEqual", {classes, number(classes, 0)}),
                l.flag("force_suppress") ? Written() : classes, std::nextafter(threshold, 0.0F));
  const Written rest = node("Slice", {unsorted, considered, count, integers(count, {1})});
  const Written rest_without_class =
      node("Pad", {column(rest, 1, 5), integers(count, {1, 0}), number(rest, -1), integers(count, {2})});
  return concat({concat({kept_or(stays, classes, -1), column(rows, 1, 5)}, 2), rest_without_class}, 1);
}

// A region of image -1 gives zeros.
Written align_regions(const Layer& l) {
  require(!l.flag("position_sensitive"), "ONNX has no position-sensitive form");
  const Dims size = l.integers("pooled_size");
  const Written images = cast(reshape(slice(l[1], 1, 0, 1), {-1}), DType::int64);
  const Written pooled =
      node("RoiAlign", {l[0], slice(l[1], 1, 1), node("Max", {images, number(images, 0)})},
           {{"output_height", size[0]},
            {"output_width", size[1]},
            {"spatial_scale", float_text(l.real("spatial_scale"))},
            {"sampling_ratio", std::max<int64_t>(l.integer("sample_ratio"), 0)},
            {"coordinate_transformation_mode", l.flag("aligned") ? "half_pixel" : "output_half_pixel"}});
  return kept_or(unsqueeze(node("GreaterOrEqual", {images, number(images, 0)}), {1, 2, 3}), pooled, 0);
}

}  // namespace

void add_detection_rules(Rules& rules) {
  rules.add({"_contrib_box_nms"}, suppress_boxes);
  rules.add_for_floats({"_contrib_MultiBoxDetection"}, detect_objects);
  rules.add({"_contrib_ROIAlign"}, align_regions);
  rules.add({"ROIPooling"}, [](const Layer& l) {
    return node("MaxRoiPool", l.in,
                {{"pooled_shape", l.integers("pooled_size")},
                 {"spatial_scale", float_text(l.real("spatial_scale"))}});
  });
}

}  // namespace mx::onnx_file
