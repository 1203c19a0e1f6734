#include "box.h"

#include "checked_casts.h"
#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

/// The two halves of the last axis: both corners, or the centre and the size.
struct Halves {
  explicit Halves(const Value& boxes)
      : first(slice_axis(boxes, boxes.rank() - 1, 0, 2)), second(slice_axis(boxes, boxes.rank() - 1, 2, 4)) {}

  Value first;
  Value second;
};

Value joined(const Value& first, const Value& second) { return concat({first, second}, first.rank() - 1); }

Value area_between(const Value& low, const Value& high) {
  const Value size = call("relu", {high - low});
  const int last = size.rank() - 1;
  return slice_axis(size, last, 0, 1) * slice_axis(size, last, 1, 2);
}

/// The shape of the array of boxes that is `input`, without the axis of their coordinates.
Shape boxes_of(const Inference& io, int input) {
  const Shape& shape = io.shape(input);
  require(shape.rank() >= 2 && shape.back() == 4, io.input_name(input), " has shape ", shape,
          ", but must have at least 2 axes, the last of size 4");
  return shape.without(shape.rank() - 1);
}

struct BoxIou {
  BoxFormat format = BoxFormat::corner;

  void fields(Fields& f) { format_field(f, "format", format, "How both inputs describe boxes."); }
  void infer(Inference& io) const { io.set_output(0, join(boxes_of(io, 0), boxes_of(io, 1))); }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  template <class T>
  void compute(const KernelCall& call) const {
    const int64_t columns = call.in[1].elements() / 4;
    parallel_each(call.in[0].elements() / 4, 8 * columns, [&](int64_t row) {
      const Box<T> box = Box<T>::read(call.input<T>(0) + (4 * row), format);
      T* out = call.output<T>(0) + (row * columns);
      for (int64_t column = 0; column < columns; ++column)
        out[column] = box.overlap(Box<T>::read(call.input<T>(1) + (4 * column), format));
    });
  }

  Value expand(const Call& c) const {
    const auto corners = [&](const Value& boxes, int axis) {
      const Shape shape = Shape{1, 1, 4}.with(axis, boxes.shape().elements() / 4);
      return Halves(convert_boxes(reshape(as_floating(boxes), shape), format, BoxFormat::corner));
    };
    const Halves a = corners(c.in[0], 0);
    const Halves b = corners(c.in[1], 1);
    const Value shared = area_between(select(a.first > b.first, a.first, b.first),
                                      select(a.second < b.second, a.second, b.second));
    const Value either = area_between(a.first, a.second) + area_between(b.first, b.second) - shared;
    const Value ratio = shared / select(shared, either, scalar_like(either, 1));
    return cast(reshape(ratio, c.out_types[0].shape), c.in[0].dtype());
  }
};

struct BoxEncode {
  void ports(Ports& p) const {
    p.input("samples", "(batch, anchor): 1 where an anchor has a match, and 0 or -1 elsewhere.");
    p.input("matches", "(batch, anchor): the number of each anchor's reference box.").usually_same_dtype();
    p.input("anchors", "(batch, anchor, 4) corners.");
    p.input("refs", "(batch, box, 4) corners of the reference boxes.");
    p.input("means", "(4,): subtracted from the offsets.");
    p.input("stds", "(4,): divides the offsets.");
    p.numbered_outputs(2);
  }

  void infer(Inference& io) const {
    const Shape& samples = io.shape(0, 2, "(batch, anchor)");
    const Shape boxes = join(samples, {4});
    io.expect_input(1, samples);
    io.expect_input(2, boxes);
    io.expect_input(3, {samples[0], unknown_size, 4});
    for (const int input : {4, 5}) io.expect_input(input, {4});
    for (const int output : {0, 1}) io.set_output(output, boxes);
    require(io.shape(3)[1] > 0, "refs has shape ", io.shape(3), ", but must hold at least one box");
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    const Value& refs = c.in[3];
    const int64_t batch = refs.shape()[0];
    const int64_t count = refs.shape()[1];
    const Value matches = call("clip", {as_indices(c.in[1])}, {{"a_min", 0}, {"a_max", count - 1}});
    const Value first_rows = reshape(iota(c.graph, batch) * count, {batch, 1});
    const Value matched = call("take", {reshape(refs, {batch * count, 4}), first_rows + matches});
    const Value is_matched = reshape(c.in[0] > 0.5, join(c.in[0].shape(), {1}));
    // Unmatched anchors become unit boxes, so that padding cannot put NaN into a gradient.
    const auto centered = [&](const Value& boxes) {
      const Value converted = convert_boxes(boxes, BoxFormat::corner, BoxFormat::center);
      return Halves(select(is_matched, converted, scalar_like(boxes, 1)));
    };
    const Halves target = centered(matched);
    const Halves anchor = centered(c.in[2]);
    const Value offsets =
        joined((target.first - anchor.first) / anchor.second, log(target.second / anchor.second));
    return {masked((offsets - c.in[4]) / c.in[5], is_matched), broadcast_to(is_matched, offsets.shape())};
  }
};

struct BoxDecode {
  std::array<float, 4> deviations = {1, 1, 1, 1};
  float clip = -1;
  BoxFormat format = BoxFormat::center;

  void fields(Fields& f) {
    f("std0", deviations[0], "Factor of the offset in x.");
    f("std1", deviations[1], "Factor of the offset in y.");
    f("std2", deviations[2], "Factor of the logarithm of the width.");
    f("std3", deviations[3], "Factor of the logarithm of the height.");
    f("clip", clip, "If positive, the most that those logarithms may be.");
    format_field(f, "format", format, "How `anchors` describes boxes.");
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 3, "(batch, anchor, 4)");
    io.expect_input(0, data.with(2, 4));
    io.set_output(0, data);
    const Shape& anchors = io.partial_input(1);
    io.expect_input(1, anchors == data ? data : data.with(0, 1));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    Values factors;
    for (const float deviation : deviations)
      factors.push_back(full(c.graph, {1}, c.in[0].dtype(), deviation));
    const Halves offsets(c.in[0] * concat(factors, 0));
    const Halves anchor(convert_boxes(c.in[1], format, BoxFormat::center));
    Value growth = offsets.second;
    if (clip > 0) growth = select(growth > clip, scalar_like(growth, clip), growth);
    const Value center = anchor.first + (offsets.first * anchor.second);
    const Value reach = exp(growth) * (anchor.second / 2);
    return joined(center - reach, center + reach);
  }
};

const Family family([] {
  declare<BoxIou>("_contrib_box_iou", "Intersection over union of each box of `lhs` with each box of `rhs`.")
      .inputs({"lhs", "rhs"});
  declare<BoxEncode>("_contrib_box_encode",
                     "The offsets that take each anchor to its reference box, and a mask of those in use.");
  declare<BoxDecode>("_contrib_box_decode", "The corners of anchors moved by predicted offsets.")
      .inputs({"data", "anchors"});
});

}  // namespace

void keep_best(std::vector<Ranked>& entries, int64_t limit) {
  const auto is_better = [](const Ranked& a, const Ranked& b) {
    if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
    return a.score > b.score || (!(a.score < b.score) && a.index < b.index);
  };
  if (limit >= 0 && limit < std::ssize(entries)) {
    std::ranges::nth_element(entries, entries.begin() + limit, is_better);
    entries.resize(limit);
  }
  std::ranges::sort(entries, is_better);
}

Value convert_boxes(const Value& boxes, BoxFormat from, BoxFormat to) {
  if (from == to) return boxes;
  const auto [first, second] = Halves(boxes);
  if (to == BoxFormat::center) return joined((first + second) / 2, second - first);
  const Value reach = second / 2;
  return joined(first - reach, first + reach);
}

Value rows_or(const Value& matrix, const Value& rows, double missing) {
  const Value taken = call("take", {matrix, rows});
  const Value is_found = reshape(rows >= 0, join(rows.shape(), {1}));
  return select(is_found, taken, scalar_like(taken, missing));
}

}  // namespace mx
