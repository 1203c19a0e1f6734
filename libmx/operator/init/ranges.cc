#include <bit>
#include <cmath>

#include "creating.h"
#include "mx/common/parallel.h"
#include "mx/graph/scalar.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"

namespace mx {
namespace {

// Sets each element to `value_at(index)`, rounding once.
template <class T, class Function>
void generate(const View& target, const Function& value_at) {
  parallel_for(target.elements(), 4, [&](int64_t begin, int64_t end) {
    PerTile<T> tile;
    for (; begin < end; begin += tile_capacity) {
      const int64_t count = std::min(tile_capacity, end - begin);
      for (int64_t index = 0; index < count; ++index) tile[index] = value_at(begin + index);
      copy(view_of(tile.data(), {count}), part_of(target, begin, count));
    }
  });
}

struct Progression {
  Scalar start = 0;
  Scalar step = 1;
  int64_t repeat = 1;

  void step_fields(Fields& f) {
    f("step", step, "Distance between values.");
    f("repeat", repeat, "Copies of each value.").at_least(1);
  }

  /// The widest gap between neighbouring floats at which whole steps from `first` do not round to one value.
  WideInteger widest_gap(WideInteger first) const {
    const WideInteger gap = std::bit_floor(static_cast<uint64_t>(std::abs(step.real())));
    return first % gap == 0 ? gap : gap / 2;
  }

  /// Fails unless the dtype of the result holds its `count` elements. Floats may round, but whole numbers
  /// must stay apart.
  void check_values(const Inference& io, int64_t count) const {
    const DType dtype = io.output_dtype(0);
    if (count <= 0 || dtype == DType::unknown) return;
    const bool is_whole = start.integer() && step.integer();
    if (is_floating(dtype) && (!is_whole || step.real() == 0 || count <= repeat)) return;
    require(is_whole, "start ", start, " and step ", step, " must be whole numbers for dtype ", dtype);
    const WideInteger first = *start.integer();
    const WideInteger last = first + (WideInteger{(count - 1) / repeat} * *step.integer());
    const WideInteger largest =
        WideInteger{largest_exact_integer(dtype)} * (is_floating(dtype) ? widest_gap(first) : 1);
    const WideInteger lowest = is_floating(dtype) ? -largest : is_in_range(dtype, -1) ? -largest - 1 : 0;
    require(std::min(first, last) >= lowest && std::max(first, last) <= largest, "dtype ", dtype,
            " cannot hold each of ", ceil_div(count, repeat), " values from ", start, " in steps of ", step,
            "; use a wider dtype");
  }

  void run(const KernelCall& call) const {
    // A division takes longer than all the rest.
    if (repeat == 1) return write(call.out[0], [](int64_t index) { return index; });
    write(call.out[0], [&](int64_t index) { return index / repeat; });
  }

  template <class Steps>
  void write(const View& target, Steps steps_at) const {
    if (!is_floating(target.dtype)) {
      return generate<int64_t>(target, [=, first = *start.integer(), gap = *step.integer()](int64_t index) {
        return first + (steps_at(index) * gap);
      });
    }
    generate<double>(target, [=, first = start.real(), gap = step.real()](int64_t index) {
      return first + (static_cast<double>(steps_at(index)) * gap);
    });
  }
};

struct Arange : Progression, Creating {
  std::optional<Scalar> stop;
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
    require(step.real() != 0, "step cannot be zero");
    if (!stop && !infer_range) stop = std::exchange(start, 0);
  }

  double count_to(const Scalar& end) const {
    if (!start.integer() || !end.integer() || !step.integer())
      return std::ceil((end.real() - start.real()) / step.real());
    const WideInteger distance = *step.integer();
    const WideInteger count =
        (WideInteger{*end.integer()} - *start.integer() + distance - (distance > 0 ? 1 : -1)) / distance;
    return static_cast<double>(count);
  }

  void infer(Inference& io) const {
    io.set_output(0, Shape::of_rank(1));
    if (stop) {
      const double count = count_to(*stop);
      require(count < 0x1p62, "cannot count from ", start, " to ", stop, " in steps of ", step);
      io.set_output(0, {checked_product(static_cast<int64_t>(std::max(count, 0.0)), repeat)});
    }
    check_values(io, io.partial_output(0)[0]);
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
    if (!axis) io.same_shape();
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    if (axis) io.set_output(0, {input[input.axis(*axis)]});
    check_values(io, io.partial_output(0).elements());
  }
};

struct Linspace : Creating {
  bool rounds_down = false;  ///< For an integer dtype; otherwise towards zero.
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
    const auto value_at = [&](int64_t index) {
      const double value = index == intervals ? last : start + (static_cast<double>(index) * step);
      return rounds_down && !is_floating(dtype) ? std::floor(value) : value;
    };
    for (const double end : {start, value_at(std::max<int64_t>(0, num - 1))}) {
      Scalar(end).require_fit(dtype, "a value");
      require(dtype != DType::int64 || std::abs(end) < 0x1p53,
              "it computes in float64, which cannot hold the integers near ", end, "; use arange");
    }
    generate<double>(call.out[0], value_at);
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
    generate<double>(call.out[0], [&](int64_t index) {
      return (index % columns) - (index / columns) == diagonal ? 1.0 : 0.0;
    });
  }
};

const Family family([] {
  for (const char* name : {"_arange", "_npi_arange"})
    declare<Arange>(name, "Evenly spaced values in [start, stop).").inputs({}).yields(Yield::positions);
  declare<ArangeLike>("_contrib_arange_like",
                      "Evenly spaced values, as many as the input or one of its axes has.")
      .aliases({"_npx_arange_like"})
      .zero_gradient()
      .yields(Yield::positions);
  const char* spaced =
      "`num` evenly spaced values from `start` to `stop`, which is left out if `endpoint` is false.";
  declare<Linspace>("_linspace", spaced).inputs({});
  declare("_npi_linspace", spaced, Linspace{.rounds_down = true}).inputs({});
  declare<Eye>("_eye", "A matrix with ones on one diagonal and zeros elsewhere.").inputs({});
});

}  // namespace
}  // namespace mx
