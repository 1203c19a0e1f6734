#include "box.h"
#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

struct NmsSettings {
  float overlap_thresh = 0.5F;
  float valid_thresh = 0;
  int topk = -1;
  int coord_start = 2;
  int score_index = 1;
  int id_index = -1;
  int background_id = -1;
  bool force_suppress = false;
  BoxFormat in_format = BoxFormat::corner;
  BoxFormat out_format = BoxFormat::corner;

  void fields(Fields& f) {
    f("overlap_thresh", overlap_thresh, "A box goes if its IoU with a better one is above this.");
    f("valid_thresh", valid_thresh, "A box goes unless its score is above this.");
    f("topk", topk, "Only this many of the best boxes take part; all do if it is negative.");
    f("coord_start", coord_start, "Column of the first of the four coordinates.").at_least(0);
    f("score_index", score_index, "Column of the score.").at_least(0);
    f("id_index", id_index, "Column of the class; there is none if it is negative.");
    f("background_id", background_id, "Boxes of this class go.");
    f("force_suppress", force_suppress, "Let boxes suppress those of other classes too.");
    format_field(f, "in_format", in_format, "How the input describes boxes.");
    format_field(f, "out_format", out_format, "How the result describes boxes.");
  }

  const Shape& checked_input(const Inference& io) const {
    const Shape& data = io.shape_of_at_least(0, 2, "(..., box, column)");
    const int64_t needed = 1 + std::max<int64_t>({coord_start + int64_t{3}, score_index, id_index});
    require(data.back() >= needed, "data has shape ", data,
            ", but coord_start, score_index and id_index need at least ", needed, " columns");
    return data;
  }
};

/// For each row of the result, the row of the whole input that it comes from, or -1.
struct NmsSurvivors : NmsSettings {
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }

  void infer(Inference& io) const {
    const Shape& data = checked_input(io);
    io.set_output(0, data.without(data.rank() - 1));
  }

  template <class T>
  void find(const View& data, int64_t* survivors) const {
    const ReadAs<T> values(data);
    const AxisSplit split(data.shape, data.shape.rank() - 2);
    const auto row_at = [&](int64_t row) { return values.data() + (row * split.inner); };
    const auto class_of = [&](int64_t row) { return std::trunc(row_at(row)[id_index]); };
    parallel_each(split.outer, 100 * split.size, [&](int64_t image) {
      std::vector<Ranked> candidates;
      for (int64_t row = image * split.size; row < (image + 1) * split.size; ++row) {
        const T score = row_at(row)[score_index];
        if (score > valid_thresh && (id_index < 0 || class_of(row) != background_id))
          candidates.push_back({score, row});
      }
      keep_best(candidates, topk);
      Suppressor<T> suppressor(overlap_thresh);
      int64_t* next = survivors + (image * split.size);
      for (const auto& [score, row] : candidates) {
        const T group = force_suppress || id_index < 0 ? 0 : class_of(row);
        if (suppressor.keeps(Box<T>::read(row_at(row) + coord_start, in_format), group)) *next++ = row;
      }
      std::fill(next, survivors + ((image + 1) * split.size), -1);
    });
  }

  void run(const KernelCall& call) const {
    const View& data = call.in[0];
    auto* survivors = call.output<int64_t>(0);
    data.dtype == DType::float64 ? find<double>(data, survivors) : find<float>(data, survivors);
  }
};

struct BoxNms : NmsSettings {
  void ports(Ports& p) const {
    p.input("data", "(..., box, column): each row holds a box, its score, and anything else.");
    p.output("output0");
    p.output("output1").of_dtype(DType::int64).hidden();
  }

  void infer(Inference& io) const {
    io.same_shape();
    const Shape& data = checked_input(io);
    io.set_output(1, data.without(data.rank() - 1));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Values expand(const Call& c) const {
    const Value survivors = call("_internal_nms_survivors", c.in, c.attributes);
    const int64_t columns = c.in[0].shape().back();
    Value rows = reshape(c.in[0], {survivors.shape().elements(), columns});
    if (in_format != out_format) {
      const int64_t end = coord_start + int64_t{4};
      const Value boxes = convert_boxes(slice_axis(rows, 1, coord_start, end), in_format, out_format);
      rows = concat({slice_axis(rows, 1, 0, coord_start), boxes, slice_axis(rows, 1, end, columns)}, 1);
    }
    // In MXNet's convention, a `topk` of zero turns suppression off.
    return {topk == 0 ? reshape(rows, c.in[0].shape()) : rows_or(rows, survivors, -1), survivors};
  }
};

struct BipartiteMatching {
  bool is_ascend = false;
  float threshold = 0;
  int topk = -1;

  void fields(Fields& f) {
    f("is_ascend", is_ascend, "Low scores are the good ones.");
    f("threshold", threshold, "Only pairs with a better score than this are matched.").required();
    f("topk", topk, "If positive, the most pairs to match.");
  }

  void ports(Ports& p) const {
    p.input("data", "(..., row, column) scores.");
    p.numbered_outputs(2);
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape_of_at_least(0, 2, "(..., row, column)");
    io.set_output(0, data.without(data.rank() - 1));
    io.set_output(1, data.without(data.rank() - 2));
    const int64_t side = std::max(data.back(), data[data.rank() - 2]);
    require(side - 1 <= largest_exact_integer(io.dtype(0)), "dtype ", io.dtype(0),
            " cannot hold every index below ", side, "; convert the data to a wider dtype first");
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const AxisSplit split(call.in[0].shape, call.in[0].shape.rank() - 2);
    const int64_t pairs = split.size * split.inner;
    const T sign = is_ascend ? -1 : 1;
    for (const View& output : call.out) fill(output, -1);
    parallel_each(split.outer, 20 * pairs, [&](int64_t matrix) {
      std::vector<Ranked> candidates;
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const T score = sign * call.input<T>(0)[(matrix * pairs) + pair];
        if (score > sign * threshold) candidates.push_back({score, pair});
      }
      keep_best(candidates);
      T* column_of = call.output<T>(0) + (matrix * split.size);
      T* row_of = call.output<T>(1) + (matrix * split.inner);
      int64_t matched = 0;
      for (const auto& [score, pair] : candidates) {
        const auto [row, column] = std::div(pair, split.inner);
        if (column_of[row] >= 0 || row_of[column] >= 0) continue;
        column_of[row] = column;
        row_of[column] = row;
        if (++matched == topk) break;
      }
    });
  }
};

const Family family([] {
  declare<NmsSurvivors>("_internal_nms_survivors", "The rows that non-maximum suppression keeps.")
      .heavy()
      .zero_gradient();
  declare<BoxNms>("_contrib_box_nms",
                  "Non-maximum suppression: sorts boxes by score and drops those that overlap a better one. "
                  "The rows left over at the end are filled with -1.")
      .aliases({"_contrib_box_non_maximum_suppression"});
  declare<BipartiteMatching>("_contrib_bipartite_matching",
                             "Pairs rows with columns greedily, best score first. Returns each row's column "
                             "and each column's row, or -1.")
      .zero_gradient();
});

}  // namespace
}  // namespace mx
