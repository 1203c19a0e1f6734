#include "box.h"
#include "mx/common/parallel.h"

// Boxes here count in whole pixels, and their right and bottom pixels belong to them.

namespace mx {
namespace {

struct Proposal {
  int rpn_pre_nms_top_n = 6000;
  int rpn_post_nms_top_n = 300;
  float threshold = 0.7F;
  int rpn_min_size = 16;
  std::vector<float> scales = {4, 8, 16, 32};
  std::vector<float> ratios = {0.5F, 1, 2};
  int feature_stride = 16;
  bool output_score = false;
  bool iou_loss = false;

  void fields(Fields& f) {
    f("rpn_pre_nms_top_n", rpn_pre_nms_top_n,
      "If positive, only this many of the best boxes take part in suppression.");
    f("rpn_post_nms_top_n", rpn_post_nms_top_n, "Regions for each image; they repeat if there are too few.")
        .at_least(1);
    f("threshold", threshold, "A box goes if its IoU with a better one is above this.");
    f("rpn_min_size", rpn_min_size, "Boxes with a shorter side, in pixels of the unscaled image, come last.");
    f("scales", scales, "Sizes of the anchors, in strides.").at_least(0);
    f("ratios", ratios, "Heights over widths of the anchors.").at_least(0);
    f("feature_stride", feature_stride, "Pixels of the image for each pixel of the predictions.").at_least(1);
    f("output_score", output_score, "Also return the scores.");
    f("iou_loss", iou_loss, "The predictions are steps of the four corners, in pixels.");
  }

  void validate() const {
    require(!scales.empty() && !ratios.empty(), "scales and ratios must have at least one value each");
  }

  void ports(Ports& p) const {
    p.input("cls_prob", "(batch, 2 * anchor, height, width): all background scores, then all object scores.");
    p.input("bbox_pred", "(batch, 4 * anchor, height, width) offsets.");
    p.input("im_info", "(batch, 3): the height, width and scale of each image.");
    p.output("output");
    p.output("score").hidden(!output_score);
  }

  void infer(Inference& io) const {
    const int64_t anchors = std::ssize(scales) * std::ssize(ratios);
    const Shape& scores = io.shape(0, 4, "(batch, 2 * anchor, height, width)");
    require(scores[1] == 2 * anchors && scores.product(2, 4) > 0, "cls_prob has shape ", scores,
            ", but scales ", scales, " and ratios ", ratios, " need ", 2 * anchors,
            " channels and at least one pixel");
    io.expect_input(1, scores.with(1, 4 * anchors));
    io.expect_input(2, {scores[0], 3});
    const int64_t regions = checked_product(scores[0], rpn_post_nms_top_n);
    io.set_output(0, {regions, 5});
    io.set_output(1, {regions, 1});
  }

  /// The anchors of the first pixel.
  template <class T>
  std::vector<Box<T>> first_anchors() const {
    const T center = (feature_stride - T{1}) / 2;
    std::vector<Box<T>> anchors;
    for (const float ratio : ratios) {
      const float width =
          std::round(std::sqrt(std::floor(static_cast<float>(feature_stride) * feature_stride / ratio)));
      const float height = std::round(width * ratio);
      for (const float scale : scales)
        anchors.push_back(Box<T>::around(center, center, (width * scale) - 1, (height * scale) - 1));
    }
    return anchors;
  }

  template <class T>
  Box<T> moved(const Box<T>& anchor, const Box<T>& steps) const {
    if (iou_loss) {
      return {anchor.left + steps.left, anchor.top + steps.top, anchor.right + steps.right,
              anchor.bottom + steps.bottom};
    }
    const auto [x, y, log_width, log_height] = steps;
    const T width = anchor.width() + 1;
    const T height = anchor.height() + 1;
    return Box<T>::around(anchor.x() + (x * width), anchor.y() + (y * height),
                          (std::exp(log_width) * width) - 1, (std::exp(log_height) * height) - 1);
  }

  /// Lists a box and a score for each anchor of one image. Those in the padding, or too small, score -1.
  template <class T>
  void list_boxes(const KernelCall& call, int64_t image, std::vector<Box<T>>& boxes,
                  std::vector<Ranked>& ranking) const {
    const std::vector<Box<T>> anchors = first_anchors<T>();
    const int64_t count = std::ssize(anchors);
    const int64_t pixels = call.in[0].shape.product(2, 4);
    const T* info = call.input<T>(2) + (3 * image);
    const T least_size = rpn_min_size * info[2];
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const auto [row, column] = std::div(pixel, call.in[0].shape[3]);
      const bool is_padding = row + 1 > info[0] / feature_stride || column + 1 > info[1] / feature_stride;
      for (int64_t index = 0; index < count; ++index) {
        const T* steps = call.input<T>(1) + (4 * ((image * count) + index) * pixels) + pixel;
        const Box<T> anchor = anchors[index].shifted(column * feature_stride, row * feature_stride);
        Box<T> box = moved(anchor, {steps[0], steps[pixels], steps[2 * pixels], steps[3 * pixels]})
                         .clipped(info[1] - 1, info[0] - 1);
        const bool is_small = box.width() + 1 < least_size || box.height() + 1 < least_size;
        if (is_small) box = box.grown(least_size / 2);
        const T score = call.input<T>(0)[(((((2 * image) + 1) * count) + index) * pixels) + pixel];
        ranking.push_back({is_padding || is_small ? -1 : score, std::ssize(boxes)});
        boxes.push_back(box);
      }
    }
  }

  template <class T>
  void compute(const KernelCall& call) const {
    parallel_each(call.in[0].shape[0], 20 * call.in[0].shape.product(1, 4), [&](int64_t image) {
      std::vector<Box<T>> boxes;
      std::vector<Ranked> ranking;
      list_boxes(call, image, boxes, ranking);
      keep_best(ranking, rpn_pre_nms_top_n > 0 ? rpn_pre_nms_top_n : -1);
      Suppressor<T> suppressor(threshold);
      std::vector<Ranked> kept;
      for (const Ranked& entry : ranking) {
        if (suppressor.keeps(boxes[entry.index].grown(0.5))) kept.push_back(entry);
        if (std::ssize(kept) == rpn_post_nms_top_n) break;
      }
      for (int64_t rank = 0; rank < rpn_post_nms_top_n; ++rank) {
        const Ranked& entry = kept[rank % kept.size()];
        const int64_t region = (image * rpn_post_nms_top_n) + rank;
        call.output<T>(0)[5 * region] = image;
        boxes[entry.index].write(call.output<T>(0) + (5 * region) + 1);
        call.output<T>(1)[region] = entry.score;
      }
    });
  }
};

const Family family([] {
  for (const char* name : {"_contrib_Proposal", "_contrib_MultiProposal"}) {
    declare<Proposal>(name,
                      "The best regions of a region proposal network, as rows of image, left, top, right and "
                      "bottom. Gradients treat them as constants.")
        .heavy()
        .zero_gradient();
  }
});

}  // namespace
}  // namespace mx
