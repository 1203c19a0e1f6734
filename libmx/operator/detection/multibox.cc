#include "box.h"
#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/math.h"

namespace mx {
namespace {

struct PriorSettings {
  std::vector<float> sizes = {1};
  std::vector<float> ratios = {1};
  bool clip = false;
  std::vector<float> steps = {-1, -1};
  std::vector<float> offsets = {0.5F, 0.5F};

  void fields(Fields& f) {
    f("sizes", sizes, "Sizes as parts of the image's height. Each is used with the first ratio.");
    f("ratios", ratios, "Widths over heights. Each further one is used with the first size.").at_least(0);
    f("clip", clip, "Cut the boxes to the image.");
    f("steps", steps, "Distance between centres in y and x; one pixel of `data` unless positive.");
    f("offsets", offsets, "Where the centre lies within a step, in y and x.").at_least(0).at_most(1);
  }

  void validate() const {
    require(!sizes.empty() && !ratios.empty(), "sizes and ratios must have at least one value each");
    require(steps.size() == 2 && offsets.size() == 2, "steps ", steps, " and offsets ", offsets,
            " must have two values each, for y and x");
  }

  Shape anchors_for(const Shape& plane) const {
    return {1, checked_product(plane.elements(), std::ssize(sizes) + std::ssize(ratios) - 1), 4};
  }
};

struct AnchorsOfPlane : PriorSettings {
  void infer(Inference& io) const { io.set_output(0, anchors_for(io.shape(0, 2, "(height, width)"))); }

  template <class T>
  void compute(const KernelCall& call) const {
    const int64_t height = call.in[0].shape[0];
    const int64_t width = call.in[0].shape[1];
    const T step_y = steps[0] > 0 ? steps[0] : T{1} / height;
    const T step_x = steps[1] > 0 ? steps[1] : T{1} / width;
    T* next = call.output<T>(0);
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
      const auto [row, column] = std::div(pixel, width);
      const auto add = [&, y = (row + offsets[0]) * step_y, x = (column + offsets[1]) * step_x](T size,
                                                                                                T ratio) {
        const T stretch = std::sqrt(ratio);
        const auto box = Box<T>::around(x, y, size * height / width * stretch, size / stretch);
        (clip ? box.clipped(1, 1) : box).write(next);
        next += 4;
      };
      for (const float size : sizes) add(size, ratios[0]);
      for (const float ratio : std::span(ratios).subspan(1)) add(sizes[0], ratio);
    }
  }
};

struct MultiBoxPrior : PriorSettings {
  void infer(Inference& io) const {
    io.set_output(0, anchors_for(io.shape(0, 4, "(batch, channel, height, width)").part(2, 4)));
  }

  // Without the feature map as an input, the anchors are a constant of the program.
  Value expand(const Call& c) const {
    const Value plane = full(c.graph, c.in[0].shape().part(2, 4), c.in[0].dtype(), 0);
    return call("_internal_anchors_of_plane", {plane}, c.attributes);
  }
};

/// The scale of the four offsets between an anchor and a box.
struct Variances {
  std::vector<float> values = {0.1F, 0.1F, 0.2F, 0.2F};

  void field(Fields& f) { f("variances", values, "Units of the offsets in x, y, width and height."); }
  void validate() const { require(values.size() == 4, "variances is ", values, ", but must have 4 values"); }

  template <class T>
  Box<T> decode(const Box<T>& anchor, const T* offsets) const {
    return Box<T>::around((offsets[0] * values[0] * anchor.width()) + anchor.x(),
                          (offsets[1] * values[1] * anchor.height()) + anchor.y(),
                          std::exp(offsets[2] * values[2]) * anchor.width(),
                          std::exp(offsets[3] * values[3]) * anchor.height());
  }

  template <class T>
  void encode(const Box<T>& anchor, const Box<T>& box, T* offsets) const {
    offsets[0] = (box.x() - anchor.x()) / anchor.width() / values[0];
    offsets[1] = (box.y() - anchor.y()) / anchor.height() / values[1];
    offsets[2] = std::log(box.width() / anchor.width()) / values[2];
    offsets[3] = std::log(box.height() / anchor.height()) / values[3];
  }
};

struct MultiBoxDetection {
  static constexpr int64_t columns = 6;  // class, score and four corners

  bool clip = true;
  float threshold = 0.01F;
  int background_id = 0;
  float nms_threshold = 0.5F;
  bool force_suppress = false;
  Variances variances;
  int nms_topk = -1;

  void fields(Fields& f) {
    f("clip", clip, "Cut the boxes to the image.");
    f("threshold", threshold, "The least probability of a detection.");
    f("background_id", background_id,
      "The class that means no object. The result numbers the others from 0.");
    f("nms_threshold", nms_threshold, "A box goes if its IoU with a better one reaches this, within (0, 1].");
    f("force_suppress", force_suppress, "Let boxes suppress those of other classes too.");
    variances.field(f);
    f("nms_topk", nms_topk, "If positive, only this many of the best boxes take part in suppression.");
  }
  void validate() const { variances.validate(); }

  void infer(Inference& io) const {
    const Shape& scores = io.shape(0, 3, "(batch, class, anchor)");
    require(background_id < scores[1], "background_id is ", background_id, ", but cls_prob ", scores,
            " has only ", scores[1], " classes");
    io.expect_input(1, {scores[0], checked_product(scores[2], 4)});
    io.expect_input(2, {1, scores[2], 4});
    io.set_output(0, {scores[0], scores[2], columns});
  }

  /// Writes a row for each anchor that shows an object, and returns their number.
  template <class T>
  int64_t detect(const KernelCall& call, int64_t image, T* rows) const {
    const int64_t classes = call.in[0].shape[1];
    const int64_t anchors = call.in[0].shape[2];
    std::vector<T> best_score(anchors, -1);
    std::vector<T> best_class(anchors, -1);
    T object_class = 0;
    for (int64_t id = 0; id < classes; ++id) {
      if (id == background_id) continue;
      const T* scores = call.input<T>(0) + (((image * classes) + id) * anchors);
      for (int64_t anchor = 0; anchor < anchors; ++anchor) {
        const bool is_better = scores[anchor] > best_score[anchor];
        best_class[anchor] = is_better ? object_class : best_class[anchor];
        best_score[anchor] = is_better ? scores[anchor] : best_score[anchor];
      }
      ++object_class;
    }
    int64_t found = 0;
    for (int64_t anchor = 0; anchor < anchors; ++anchor) {
      if (best_class[anchor] < 0 || best_score[anchor] < threshold) continue;
      const Box<T> box = variances.decode(Box<T>::read(call.input<T>(2) + (4 * anchor)),
                                          call.input<T>(1) + (4 * ((image * anchors) + anchor)));
      T* row = rows + (columns * found++);
      row[0] = best_class[anchor];
      row[1] = best_score[anchor];
      (clip ? box.clipped(1, 1) : box).write(row + 2);
    }
    return found;
  }

  /// Sorts the best rows to the front. Those that lose get class -1 and keep their other columns.
  template <class T>
  void suppress(T* rows, int64_t count) const {
    const std::vector<T> unsorted(rows, rows + (count * columns));
    std::vector<Ranked> ranking;
    for (int64_t row = 0; row < count; ++row) {
      ranking.push_back({rows[(row * columns) + 1], row});
      rows[row * columns] = -1;
    }
    keep_best(ranking, nms_topk > 0 ? nms_topk : -1);
    Suppressor<T> suppressor(std::nextafter(T{nms_threshold}, T{0}));
    for (const Ranked& entry : ranking) {
      std::copy_n(&unsorted[entry.index * columns], columns, rows);
      if (!suppressor.keeps(Box<T>::read(rows + 2), force_suppress ? 0 : rows[0])) rows[0] = -1;
      rows += columns;
    }
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& scores = call.in[0].shape;
    fill(call.out[0], -1);
    parallel_each(scores[0], scores.product(1, 3), [&](int64_t image) {
      T* rows = call.output<T>(0) + (image * scores[2] * columns);
      const int64_t found = detect(call, image, rows);
      if (nms_threshold > 0 && nms_threshold <= 1) suppress(rows, found);
    });
  }
};

/// Which labelled box each anchor of one image is to predict.
template <class T>
struct Matching {
  static constexpr int64_t none = -1;

  Matching(const T* anchors, int64_t anchor_count, const std::vector<Box<T>>& boxes, T overlap_threshold)
      : box_of(anchor_count, none), best_overlap(anchor_count, 0) {
    constexpr T least_overlap = 1e-6;
    const int64_t box_count = std::ssize(boxes);
    std::vector<int64_t> closest(anchor_count, none);
    std::vector<Ranked> pairs;
    for (int64_t pair = 0; pair < anchor_count * box_count; ++pair) {
      const auto [anchor, box] = std::div(pair, box_count);
      const T overlap = Box<T>::read(anchors + (4 * anchor)).overlap(boxes[box]);
      if (overlap > least_overlap) pairs.push_back({overlap, pair});
      if (overlap > best_overlap[anchor]) {
        best_overlap[anchor] = overlap;
        closest[anchor] = box;
      }
    }
    // Each box first gets an anchor of its own, however poor the fit.
    keep_best(pairs);
    std::vector<bool> has_anchor(box_count);
    for (const Ranked& pair : pairs) {
      const auto [anchor, box] = std::div(pair.index, box_count);
      if (box_of[anchor] != none || has_anchor[box]) continue;
      box_of[anchor] = box;
      has_anchor[box] = true;
    }
    for (int64_t anchor = 0; anchor < anchor_count && overlap_threshold > 0; ++anchor) {
      if (box_of[anchor] == none && best_overlap[anchor] > overlap_threshold)
        box_of[anchor] = closest[anchor];
    }
  }

  std::vector<int64_t> box_of;
  std::vector<T> best_overlap;
};

struct MultiBoxTarget {
  float overlap_threshold = 0.5F;
  float ignore_label = -1;
  float negative_mining_ratio = -1;
  float negative_mining_thresh = 0.5F;
  int minimum_negative_samples = 0;
  Variances variances;

  void fields(Fields& f) {
    f("overlap_threshold", overlap_threshold, "An anchor matches a box if their IoU is above this.");
    f("ignore_label", ignore_label, "The class of anchors that are not to be trained.");
    f("negative_mining_ratio", negative_mining_ratio,
      "If positive, only this many background anchors are trained for each match: the worst predicted.");
    f("negative_mining_thresh", negative_mining_thresh,
      "Mined anchors have an IoU below this with every box.");
    f("minimum_negative_samples", minimum_negative_samples, "The fewest anchors to mine.").at_least(0);
    variances.field(f);
  }
  void validate() const { variances.validate(); }

  void ports(Ports& p) const {
    p.input("anchor", "(1, anchor, 4) corners.");
    p.input("label", "(batch, box, 5 or more): a class and four corners. Class -1 ends an image's list.");
    p.input("cls_pred", "(batch, class, anchor) scores before softmax; class 0 is the background.");
    for (const char* name : {"loc_target", "loc_mask", "cls_target"}) p.output(name);
  }

  void infer(Inference& io) const {
    io.expect_input(0, {1, unknown_size, 4});
    const int64_t anchors = io.shape(0)[1];
    const Shape& label = io.shape(1, 3, "(batch, box, column)");
    require(label[2] >= 5, "label has shape ", label, ", but needs 5 columns: a class and four corners");
    io.expect_input(2, {label[0], unknown_size, anchors});
    for (const int output : {0, 1}) io.set_output(output, {label[0], 4 * anchors});
    io.set_output(2, {label[0], anchors});
    require(io.shape(2)[1] > 0, "cls_pred has shape ", io.shape(2), ", but needs at least one class");
  }

  /// The unmatched anchors that are trained as background.
  template <class T>
  std::vector<Ranked> negatives(const Matching<T>& matching, const T* scores, int64_t classes) const {
    const int64_t anchors = std::ssize(matching.box_of);
    const bool mines = negative_mining_ratio > 0;
    const auto background_probability = [&](int64_t anchor) {
      double total = 0;
      for (int64_t id = 0; id < classes; ++id)
        total += std::exp(double{scores[(id * anchors) + anchor]} - scores[anchor]);
      return 1 / total;
    };
    std::vector<Ranked> chosen;
    int64_t matches = 0;
    for (int64_t anchor = 0; anchor < anchors; ++anchor) {
      if (matching.box_of[anchor] != matching.none) {
        ++matches;
      } else if (!mines || matching.best_overlap[anchor] < negative_mining_thresh) {
        chosen.push_back({mines ? -background_probability(anchor) : 0, anchor});
      }
    }
    const int64_t wanted = math::to_integer(matches * negative_mining_ratio);
    if (mines) keep_best(chosen, std::max<int64_t>(wanted, minimum_negative_samples));
    return chosen;
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const int64_t anchors = call.in[0].shape[1];
    const Shape& label = call.in[1].shape;
    const int64_t classes = call.in[2].shape[1];
    fill(call.out[0], 0);
    fill(call.out[1], 0);
    fill(call.out[2], ignore_label);
    parallel_each(label[0], anchors * (label[1] + classes), [&](int64_t image) {
      const auto label_at = [&](int64_t box) {
        return call.input<T>(1) + (((image * label[1]) + box) * label[2]);
      };
      std::vector<Box<T>> boxes;
      for (int64_t box = 0; box < label[1] && *label_at(box) != -1; ++box)
        boxes.push_back(Box<T>::read(label_at(box) + 1));
      if (boxes.empty()) return;

      const Matching<T> matching(call.input<T>(0), anchors, boxes, overlap_threshold);
      T* target_class = call.output<T>(2) + (image * anchors);
      for (const Ranked& negative :
           negatives(matching, call.input<T>(2) + (image * classes * anchors), classes))
        target_class[negative.index] = 0;
      for (int64_t anchor = 0; anchor < anchors; ++anchor) {
        const int64_t box = matching.box_of[anchor];
        if (box == matching.none) continue;
        const int64_t offset = 4 * ((image * anchors) + anchor);
        variances.encode(Box<T>::read(call.input<T>(0) + (4 * anchor)), boxes[box],
                         call.output<T>(0) + offset);
        std::fill_n(call.output<T>(1) + offset, 4, 1);
        target_class[anchor] = *label_at(box) + 1;
      }
    });
  }
};

const Family family([] {
  declare<AnchorsOfPlane>("_internal_anchors_of_plane", "Anchor boxes for each element of a matrix.")
      .zero_gradient();
  declare<MultiBoxPrior>("_contrib_MultiBoxPrior",
                         "Corners of anchor boxes around each pixel, in an image that spans 0 to 1.")
      .aliases({"_npx_multibox_prior"})
      .zero_gradient();
  declare<MultiBoxDetection>(
      "_contrib_MultiBoxDetection",
      "Turns predictions for anchors into rows of class, score and corners, best first. "
      "Rows of class -1 are no detections. Gradients treat the result as a constant.")
      .inputs({"cls_prob", "loc_pred", "anchor"})
      .aliases({"_npx_multibox_detection"})
      .heavy()
      .zero_gradient();
  declare<MultiBoxTarget>(
      "_contrib_MultiBoxTarget",
      "What each anchor should predict: offsets, a mask of those that count, and a class. "
      "Gradients treat the results as constants.")
      .aliases({"_npx_multibox_target"})
      .heavy()
      .zero_gradient();
});

}  // namespace
}  // namespace mx
