#include "softmax.h"

#include "floating.h"
#include "long_lines.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/math.h"
#include "mx/kernels/softmax_rows.h"
#include "slabs.h"

namespace mx {
namespace {

// The element of each line that is largest once scaled. Subtracting it keeps exp from overflowing.
template <class T, class Lines>
auto peaks_of(const Lines& lines, const T* x, T scale) {
  const T sign = scale < 0 ? -1 : 1;
  auto peaks = lines.fold(
      -std::numeric_limits<T>::infinity(), [&](int64_t at, int64_t, int64_t) { return sign * x[at]; },
      [](auto a, auto b) { return a > b ? a : b; });
  for (int64_t line = 0; line < lines.count; ++line) peaks[line] *= sign;
  return peaks;
}

// Copies each line up to its length, and fills the rest.
template <class T>
void fill_past_lengths(const T* x, const T* lengths, T* y, AxisSplit split, T filler) {
  for_lines<T>(split, [=](const auto& lines) {
    const T* limits = lengths + lines.first_line;
    lines.each([&](int64_t at, int64_t position, int64_t line) {
      const T value = x[at];
      y[at] = static_cast<T>(position + 1) <= limits[line] ? value : filler;
    });
  });
}

struct Softmax {
  enum class Form : uint8_t { plain, logarithm, negated };

  Form form = Form::plain;
  int axis = -1;
  std::optional<double> temperature;
  std::optional<DType> dtype;
  std::optional<bool> use_length = false;

  void fields(Fields& f) {
    f("axis", axis, "Axis along which the probabilities sum to one.");
    f("temperature", temperature, "Divides the data first.");
    f("dtype", dtype, "The dtype of the result, if not that of the data.");
    f("use_length", use_length, "Take the input `length`. Only softmax has it.");
  }
  void validate() {
    require(temperature != 0, "temperature must not be 0");
    require(form == Form::plain || use_length != true, "only softmax takes use_length");
    require(!dtype || is_floating(*dtype), "dtype must be a floating-point dtype, not ", dtype);
  }
  bool has_length() const { return use_length.value_or(false); }
  double scale() const { return (form == Form::negated ? -1 : 1) / temperature.value_or(1); }

  void ports(Ports& p) const {
    p.input("data");
    if (form != Form::plain) return;
    p.input("length", "How many leading entries of each line count; the others give 0.")
        .only_if(has_length())
        .any_dtype();
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape data = io.shape(0).empty() ? Shape{1} : io.shape(0);
    const Shape lines = data.without(data.axis(axis));
    if (has_length() && !(lines.empty() && io.partial_input(1) == lines))
      io.expect_input(1, lines.empty() ? Shape{1} : lines);
  }
  void infer_dtypes(Inference& io) const {
    dtype ? io.set_output_dtype(0, *dtype) : infer_floating_dtypes(io);
    if (has_length() && io.dtype(1) == DType::unknown) io.expect_dtype(1, DType::int32);
  }

  void run(const KernelCall& call) const {
    if (has_length()) require_no_nan(call.in[1], "a length");
    run_on_lines(*this, call, axis);
  }

  template <class T>
  void compute_lines(const KernelCall& call, AxisSplit split) const {
    const T* x = call.input<T>(0);
    T* y = call.output<T>(0);
    const auto factor = static_cast<T>(scale());
    if (form == Form::logarithm) return log_softmax(x, y, split, factor);
    if (!has_length()) return softmax(x, y, split, factor);
    fill_past_lengths(x, call.input<T>(1), y, split, -factor * std::numeric_limits<T>::infinity());
    softmax(y, y, split, factor);
    fill_past_lengths<T>(y, call.input<T>(1), y, split, 0);  // a line of length 0 has become NaN
  }

  Value gradient(const Grad& g) const {
    // Past a length, the logarithm of the result sends back infinities, which would spoil the whole line.
    return call("_backward_softmax", {has_length() ? masked(g.dy, g.y) : g.dy, g.y},
                {{"axis", axis}, {"scale", scale()}, {"is_logarithm", form == Form::logarithm}});
  }

  bool move_channels_last(const Shape& data) {
    axis = axis_when_channels_last(axis, data.rank());
    return !has_length();
  }
};

struct SoftmaxBackward {
  int axis = -1;
  double scale = 1;
  bool is_logarithm = false;

  void fields(Fields& f) {
    f("axis", axis, "Axis of the softmax.");
    f("scale", scale, "The factor that the data got first.");
    f("is_logarithm", is_logarithm, "The output is that of log_softmax.");
  }
  void infer(Inference& io) const { io.same_shape(); }

  void run(const KernelCall& call) const { run_on_lines(*this, call, axis); }

  template <class T>
  void compute_lines(const KernelCall& call, AxisSplit split) const {
    const T* dy = call.input<T>(0);
    const T* y = call.input<T>(1);
    T* dx = call.output<T>(0);
    const auto factor = static_cast<T>(scale);
    if (is_logarithm) {
      return for_long_lines<T>(split, [=](const auto& lines) {
        const auto totals = sum_lines<T>(lines, [&](int64_t at, int64_t, int64_t) { return dy[at]; });
        lines.each([&](int64_t at, int64_t, int64_t line) {
          dx[at] = factor * (dy[at] - (math::exp(y[at]) * totals[line]));
        });
      });
    }
    for_long_lines<T>(split, [=](const auto& lines) {
      const auto totals = sum_lines<T>(lines, [&](int64_t at, int64_t, int64_t) { return dy[at] * y[at]; });
      lines.each(
          [&](int64_t at, int64_t, int64_t line) { dx[at] = factor * y[at] * (dy[at] - totals[line]); });
    });
  }

  Value expand(const Call& c) const {
    const Value& dy = c.in[0];
    const Value& y = c.in[1];
    return scale *
           (is_logarithm ? dy - (exp(y) * sum_over(dy, {axis})) : y * (dy - sum_over(dy * y, {axis})));
  }
};

struct SoftmaxActivation {
  enum class Mode : uint8_t { instance, channel };

  Mode mode = Mode::instance;

  void fields(Fields& f) {
    f.choice("mode", mode, {"instance", "channel"}, "Along the last axis, or along axis 1.");
  }
  void infer(Inference& io) const { io.same_shape(); }
  Value expand(const Call& c) const {
    return call("softmax", c.in, {{"axis", mode == Mode::channel ? 1 : -1}});
  }
};

const Family family([] {
  using Form = Softmax::Form;
  declare("softmax", "exp(x) over its sum along an axis.", Softmax{Form::plain})
      .aliases({"_npx_softmax"})
      .in_place();
  declare("log_softmax", "The logarithm of softmax, without its underflow.", Softmax{Form::logarithm})
      .aliases({"_npx_log_softmax"})
      .in_place();
  declare("softmin", "The softmax of the negated data.", Softmax{Form::negated}).in_place();
  declare<SoftmaxActivation>("SoftmaxActivation", "An older form of softmax.");
  declare<SoftmaxBackward>("_backward_softmax", "The gradient of softmax or log_softmax, from its output.")
      .inputs({"gradient", "output"})
      .in_place({0, 1});
});

}  // namespace

template <class T>
void softmax(const T* input, T* output, AxisSplit split, T scale) {
  if constexpr (std::is_same_v<T, float>) {
    if (split.inner == 1 && try_softmax_rows(input, output, split.outer, split.size, scale)) return;
  }
  for_long_lines<T>(split, [=](const auto& lines) {
    const auto peaks = peaks_of(lines, input, scale);
    auto totals = sum_lines<T>(lines, [&](int64_t at, int64_t, int64_t line) {
      return output[at] = math::exp((input[at] - peaks[line]) * scale);
    });
    for (int64_t line = 0; line < lines.count; ++line) totals[line] = 1 / totals[line];
    lines.each([&](int64_t at, int64_t, int64_t line) { output[at] *= totals[line]; });
  });
}

template <class T>
void log_softmax(const T* input, T* output, AxisSplit split, T scale) {
  for_long_lines<T>(split, [=](const auto& lines) {
    const auto peaks = peaks_of(lines, input, scale);
    auto totals = sum_lines<T>(lines, [&](int64_t at, int64_t, int64_t line) {
      return math::exp((input[at] - peaks[line]) * scale);
    });
    for (int64_t line = 0; line < lines.count; ++line) totals[line] = math::log(totals[line]);
    lines.each([&](int64_t at, int64_t, int64_t line) {
      output[at] = ((input[at] - peaks[line]) * scale) - totals[line];
    });
  });
}

template void log_softmax(const float*, float*, AxisSplit, float);
template void log_softmax(const double*, double*, AxisSplit, double);
template void softmax(const float*, float*, AxisSplit, float);
template void softmax(const double*, double*, AxisSplit, double);

}  // namespace mx
