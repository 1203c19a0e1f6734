#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

// Sets each element to `value_at(index)`, rounding once.
void generate(const View& target, FunctionRef<double(int64_t)> value_at) {
  parallel_for(target.elements(), 4, [&](int64_t begin, int64_t end) {
    std::array<double, 256> tile{};
    for (; begin < end; begin += std::ssize(tile)) {
      const int64_t count = std::min(std::ssize(tile), end - begin);
      for (int64_t index = 0; index < count; ++index) tile[index] = value_at(begin + index);
      convert_elements(tile.data(), DType::float64, target.as<char>() + (begin * size_of(target.dtype)),
                       target.dtype, count);
    }
  });
}

/// The settings that all operators without inputs end with.
struct Creating {
  std::optional<Context> context;
  DType dtype = DType::float32;

  void result_fields(Fields& f) {
    f("ctx", context, "Device of the result, such as cpu(0).");
    f("dtype", dtype, "The dtype of the result.");
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
};

struct Progression {
  double start = 0;
  double step = 1;
  int64_t repeat = 1;

  void step_fields(Fields& f) {
    f("step", step, "Distance between values.");
    f("repeat", repeat, "Copies of each value.").at_least(1);
  }

  void run(const KernelCall& call) const {
    // Integers stay evenly spaced.
    const bool is_whole = !is_floating(call.out[0].dtype);
    const double first = is_whole ? std::trunc(start) : start;
    const double distance = is_whole ? std::trunc(step) : step;
    generate(call.out[0], [&](int64_t index) {
      const int64_t steps = index / repeat;
      return first + (static_cast<double>(steps) * distance);
    });
  }
};

struct Arange : Progression, Creating {
  std::optional<double> stop;
  bool infer_range = false;

  void fields(Fields& f) {
    f("start", start, "First value; or, without `stop`, the value to stop before when starting from 0.")
        .required();
    f("stop", stop, "The value to stop before.");
    step_fields(f);
    f("infer_range", infer_range,
      "Without `stop`, begin at `start` and infer the length from how the result is used.");
    result_fields(f);
  }

  void validate() {
    require(step != 0, "step cannot be zero");
    if (!stop && !infer_range) stop = std::exchange(start, 0);
  }

  void infer(Inference& io) const {
    if (!stop) return io.set_output(0, Shape::of_rank(1));
    const double count = std::ceil((*stop - start) / step);
    require(count < 0x1p62, "cannot count from ", start, " to ", stop, " in steps of ", step);
    io.set_output(0, {checked_product(static_cast<int64_t>(std::max(count, 0.0)), repeat)});
  }
};

struct ArangeLike : Progression {
  std::optional<Context> context;
  std::optional<int> axis;

  void fields(Fields& f) {
    f("start", start, "First value.");
    step_fields(f);
    f("ctx", context, "Has no effect: the result is on the device of the input.");
    f("axis", axis, "Make a vector as long as this axis. If unset, the result has the shape of the input.");
  }

  void infer(Inference& io) const {
    if (!axis) return io.same_shape();
    if (const Shape& input = io.partial_input(0); input.has_rank())
      io.set_output(0, {input[input.axis(*axis)]});
  }
};

struct Linspace : Creating {
  double start = 0;
  std::optional<double> stop;
  int64_t num = -1;
  bool endpoint = true;

  // Bindings were generated from a list that has the settings of `_arange`, and pass the real ones by name.
  void fields(Fields& f) {
    f("start", start, "First value.").required();
    f("stop", stop, "Last value.");
    f.ignored("step", "double, optional, default=1");
    f.ignored("repeat", "int, optional, default='1'");
    f.ignored("infer_range", "boolean, optional, default=0");
    result_fields(f);
    f("num", num, "Number of values.").required().at_least(0).unlisted();
    f("endpoint", endpoint, "Whether `stop` is one of the values.").unlisted();
  }
  void validate() const { require(stop.has_value(), "attribute stop is required"); }
  void infer(Inference& io) const { io.set_output(0, {num}); }

  void run(const KernelCall& call) const {
    const double last = stop.value_or(start);
    const int64_t intervals = std::max<int64_t>(1, endpoint ? num - 1 : num);
    const double step = (last - start) / static_cast<double>(intervals);
    generate(call.out[0], [&](int64_t index) {
      return index == intervals ? last : start + (static_cast<double>(index) * step);
    });
  }
};

struct Eye : Creating {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t diagonal = 0;

  void fields(Fields& f) {
    f("N", rows, "Number of rows.").required().at_least(0).described_as("long");
    f("M", columns, "Number of columns; 0 means `N`.").at_least(0).described_as("long");
    f("k", diagonal, "The diagonal: 0 is the main one, and positive ones lie above it.").described_as("long");
    result_fields(f);
  }
  void validate() { columns = columns == 0 ? rows : columns; }
  void infer(Inference& io) const { io.set_output(0, {rows, columns}); }
  void run(const KernelCall& call) const {
    generate(call.out[0],
             [&](int64_t index) { return (index % columns) - (index / columns) == diagonal ? 1.0 : 0.0; });
  }
};

void declare_ranges() {
  declare<Arange>("_arange", "Evenly spaced values in [start, stop).").inputs({});
  declare<ArangeLike>("_contrib_arange_like",
                      "Evenly spaced values, as many as the input or one of its axes has.")
      .aliases({"_npx_arange_like"})
      .zero_gradient();
  declare<Linspace>(
      "_linspace",
      "`num` evenly spaced values from `start` to `stop`, which is left out if `endpoint` is false.")
      .aliases({"_npi_linspace"})
      .inputs({});
  declare<Eye>("_eye", "A matrix with ones on one diagonal and zeros elsewhere.").inputs({});
}

const Family family(declare_ranges);

}  // namespace
}  // namespace mx
