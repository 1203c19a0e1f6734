#include <numbers>

#include "checked_casts.h"
#include "init/creating.h"
#include "mx/operator/gather.h"
#include "vocabulary.h"

namespace mx {
namespace {

struct Filled : Creating {
  double value = 0;
  Dims shape;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result. A size of -1 is inferred from how it is used.").at_least(-1);
    result_fields(f);
  }
  void infer(Inference& io) const { io.set_output(0, shape); }
  Value expand(const Call& c) const { return full(c.graph, c.out_types[0].shape, dtype, value); }
};

struct FilledLike {
  Scalar value;
  std::optional<Context> context;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    f("fill_value", value, "The value of every element.").required();
    f("ctx", context, "Has no effect: the result is on the device of the input.");
    f("dtype", dtype, "The dtype of the result, if not that of the input.");
  }
  void infer(Inference& io) const { io.same_shape(); }
  DType result_dtype(DTypes inputs) const { return dtype.value_or(inputs[0]); }
  Value expand(const Call& c) const {
    const Value typed = constant(c.graph, 0, result_dtype(dtypes_of(c.in)));
    return filled_like(typed, c.in[0].shape(), value, "fill_value");
  }
};

Value eye(Graph& graph, int64_t rows, int64_t columns, int64_t diagonal, DType dtype) {
  if (columns == 0) return full(graph, {rows, 0}, dtype, 0);  // for `_eye`, that means a square
  return create(graph, "_eye", {{"N", rows}, {"M", columns}, {"k", diagonal}, {"dtype", dtype}});
}

struct OnesOnDiagonal : Creating {
  int64_t rows = 0;
  std::optional<int64_t> columns;
  int64_t diagonal = 0;

  void fields(Fields& f) {
    f("N", rows, "Number of rows.").required().at_least(0).described_as("long");
    f("M", columns, "Number of columns; `N` by default.").at_least(0).described_as("");
    f("k", diagonal, "The diagonal: 0 is the main one, and positive ones lie above it.").described_as("long");
    result_fields(f);
  }
  Value expand(const Call& c) const { return eye(c.graph, rows, columns.value_or(rows), diagonal, dtype); }
};

struct IdentityMatrix : Creating {
  Dims shape;

  void fields(Fields& f) {
    f("shape", shape, "Numbers of rows and of columns.").at_least(0);
    result_fields(f);
  }
  void validate() const { require(shape.size() == 2, "shape must have two sizes, not ", shape); }
  Value expand(const Call& c) const { return eye(c.graph, shape[0], shape[1], 0, dtype); }
};

struct GridIndices : Creating {
  Dims dimensions;

  GridIndices() { dtype = DType::int32; }

  void fields(Fields& f) {
    f("dimensions", dimensions, "Shape of the grid.").required().at_least(0);
    f("dtype", dtype, "The dtype of the result.");
    f("ctx", context, "Device of the result, such as cpu(0).");
  }

  Value expand(const Call& c) const {
    const int rank = Shape(dimensions).rank();
    if (rank == 0) return full(c.graph, {0}, dtype, 0);
    Values grids;
    for (int axis = 0; axis < rank; ++axis) {
      const Value steps = create(c.graph, "_arange", {{"start", dimensions[axis]}, {"dtype", dtype}});
      grids.push_back(broadcast_to(along_axis(steps, axis, rank), join({1}, dimensions)));
    }
    return concat(grids, 0);
  }
};

struct Logspace : Creating {
  double start = 0;
  double stop = 0;
  int64_t num = 0;
  bool endpoint = true;
  double base = 10;

  void fields(Fields& f) {
    f("start", start, "Exponent of the first value.").required();
    f("stop", stop, "Exponent of the last value.").required();
    f("num", num, "Number of values.").required().at_least(0);
    f("endpoint", endpoint, "Whether `stop` is one of the exponents.");
    f("base", base, "The base of the powers.");
    result_fields(f);
  }

  Value expand(const Call& c) const {
    const Value exponents = create(
        c.graph, "_linspace",
        {{"start", start}, {"stop", stop}, {"num", num}, {"endpoint", endpoint}, {"dtype", DType::float64}});
    return cast_result(call("_rpower_scalar", {exponents}, {{"scalar", base}}), dtype);
  }
};

/// a - b cos(x) + c cos(2x), for x from 0 to 2 pi.
struct CosineWindow : Creating {
  std::array<double, 3> factors{};
  std::optional<int64_t> size;

  void fields(Fields& f) {
    f("M", size, "Number of values.").described_as("");
    result_fields(f);
  }
  void validate() const { require(size.has_value(), "attribute M is required"); }

  Value expand(const Call& c) const {
    if (*size <= 1) return full(c.graph, {std::max<int64_t>(*size, 0)}, dtype, 1);
    const double step = 2 * std::numbers::pi / static_cast<double>(*size - 1);
    const Value angles = cast(iota(c.graph, *size), DType::float64) * step;
    const auto [constant, first, second] = factors;
    return cast(constant - (first * call("cos", {angles})) + (second * call("cos", {2 * angles})), dtype);
  }
};

const Family family([] {
  dialect("_npi_zeros", "An array of zeros.", Filled{.value = 0}).inputs({});
  dialect("_npi_ones", "An array of ones.", Filled{.value = 1}).inputs({});
  dialect<FilledLike>("_npi_full_like", "One value throughout, in the shape of the input.").inputs({"a"});
  dialect<OnesOnDiagonal>("_npi_eye", "A matrix with ones on one diagonal and zeros elsewhere.").inputs({});
  dialect<IdentityMatrix>("_npi_identity", "A matrix with ones on the main diagonal and zeros elsewhere.")
      .inputs({});
  dialect<GridIndices>("_npi_indices", "The coordinates of each point of a grid, along a new first axis.")
      .inputs({});
  dialect<Logspace>("_npi_logspace", "Powers whose exponents are evenly spaced.").inputs({});
  dialect("_npi_hanning", "The Hann window.", CosineWindow{.factors = {0.5, 0.5, 0}}).inputs({});
  dialect("_npi_hamming", "The Hamming window.", CosineWindow{.factors = {0.54, 0.46, 0}}).inputs({});
  dialect("_npi_blackman", "The Blackman window.", CosineWindow{.factors = {0.42, 0.5, 0.08}}).inputs({});
});

}  // namespace
}  // namespace mx
