#include <numbers>

#include "declare_onnx.h"
#include "mx/operator/window.h"

/// \file
/// Fourier transforms, their windows, and noise.

namespace mx {
namespace {

/// The last axis of `x` has a real part and perhaps an imaginary one. The transform runs along the one
/// before.
Value fourier_transform(const Value& x, bool is_inverse, bool keeps_half) {
  const int last = x.rank() - 1;
  const int64_t length = x.shape()[last - 1];
  require(x.shape().back() == 1 || x.shape().back() == 2, "the last axis of ", x.shape(),
          " must have size 1 or 2");
  const Shape complex = x.shape().with(last, 2);
  const auto pair = [&](double real, double imaginary) {
    return cast(constant(x.graph(), view_of(std::array{real, imaginary}.data(), {2})), x.dtype());
  };
  const auto of_part = [&](int part) {
    const Value lines =
        reshape(slice_axis(x, last, part, part + 1), {x.shape().product(0, last - 1), length});
    const Value spectrum = reshape(call("_contrib_fft", {lines}), complex);
    return is_inverse ? spectrum * pair(1, -1) / static_cast<double>(length) : spectrum;
  };
  const Value result =
      x.shape().back() == 1 ? of_part(0) : of_part(0) + (flip(of_part(1), {last}) * pair(-1, 1));
  return keeps_half ? slice_axis(result, last - 1, 0, (length / 2) + 1) : result;
}

Value discrete_transform(const OnnxCall& c) {
  require(c[0].rank() >= 2, "the input has shape ", c[0].shape(), ", but must have at least 2 axes");
  require(!c.flag("inverse") || !c.flag("onesided"), "libmx lacks the inverse of a one-sided transform");
  const int axis = normalize_axis(c.opset < 20 ? c.integer("axis", 1) : c.read_integer(2, -2), c[0].rank());
  const int64_t size = c[0].shape()[axis];
  const int64_t length = c.read_integer(1, size);
  Window used(c[0].shape().with(axis, std::max(size, length)));
  used.narrow(axis, {0, std::min(size, length)});
  const Value lines = move_axes(length > size ? used.embed(c[0]) : used.take(c[0]), {axis}, {-2});
  return move_axes(fourier_transform(lines, c.flag("inverse"), c.flag("onesided")), {-2}, {axis});
}

Value short_time_transform(const OnnxCall& c) {
  const Value signal = c[0].rank() == 2 ? with_unit_axis(c[0], 2) : c[0];
  const int64_t step = c.read_integer(1);
  const int64_t length = c.has(2) ? c[2].shape().elements() : c.read_integer(3);
  require(signal.rank() == 3 && step > 0 && length > 0 && length <= signal.shape()[1], "frames of ", length,
          " samples, ", step, " apart, do not fit a signal of shape ", signal.shape());
  const Value starts = iota(c.graph, ((signal.shape()[1] - length) / step) + 1) * static_cast<double>(step);
  const Value frames = take(signal, with_unit_axis(starts, 1) + iota(c.graph, length), 1);
  return fourier_transform(c.has(2) ? frames * with_unit_axis(c[2], 1) : frames, false,
                           c.flag("onesided", true));
}

/// `level - first * cos(angle) + second * cos(2 * angle)`, where the angle makes one turn.
Value cosine_window(const OnnxCall& c, double level, double first, double second = 0) {
  const int64_t size = c.read_integer(0);
  const auto period = static_cast<double>(c.flag("periodic", true) ? size : size - 1);
  const Value angle = cast(iota(c.graph, size), DType::float64) * (2 * std::numbers::pi / period);
  return level - (call("cos", {angle}) * first) + (call("cos", {angle * 2}) * second);
}

Value hamming_window(const OnnxCall& c) {
  return c.opset < 29 ? cosine_window(c, 25.0 / 46, 21.0 / 46)
                      : cosine_window(c, c.real("alpha", 0.54), c.real("beta", 0.46));
}

OnnxSignature of_window(std::vector<const char*> attributes = {}) {
  attributes.insert(attributes.begin(), {"output_datatype", "periodic"});
  const auto dtype = [](const OnnxDTypes& t) { return t.dtype("output_datatype", DType::float32); };
  return {.reads = {0}, .attributes = attributes, .gives = dtype};
}

Value draw_noise(const OnnxCall& c, bool is_normal) {
  const Shape shape = c.has(0) ? c[0].shape() : Shape(c.integers("shape"));
  const Attributes range = is_normal ? Attributes{{"loc", c.real("mean", 0)}, {"scale", c.real("scale", 1)}}
                                     : Attributes{{"low", c.real("low", 0)}, {"high", c.real("high", 1)}};
  return call(is_normal ? "_random_normal_like" : "_random_uniform_like",
              {full(c.graph, shape, DType::float32, 0)}, range);
}

OnnxSignature of_noise(std::vector<const char*> attributes = {}) {
  attributes.insert(attributes.begin(), {"dtype", "seed"});
  const auto dtype = [](const OnnxDTypes& t) { return t.dtype("dtype", t.has(0) ? t[0] : DType::float32); };
  return {.attributes = attributes, .gives = dtype, .is_random = true};
}

const Family family([] {
  onnx("DFT", {.reads = {1, 2}, .attributes = {"axis", "inverse", "onesided"}}, discrete_transform);
  onnx("STFT", {.reads = {1, 3}, .attributes = {"onesided"}}, short_time_transform);
  onnx("HannWindow", of_window(), [](const OnnxCall& c) { return cosine_window(c, 0.5, 0.5); });
  onnx("HammingWindow", of_window({"alpha", "beta"}), hamming_window);
  onnx("BlackmanWindow", of_window(), [](const OnnxCall& c) { return cosine_window(c, 0.42, 0.5, 0.08); });

  for (const char* name : {"RandomNormal", "RandomNormalLike"})
    onnx(name, of_noise({"mean", "scale", "shape"}), [](const OnnxCall& c) { return draw_noise(c, true); });
  for (const char* name : {"RandomUniform", "RandomUniformLike"})
    onnx(name, of_noise({"low", "high", "shape"}), [](const OnnxCall& c) { return draw_noise(c, false); });
  onnx("Bernoulli", of_noise(),
       [](const OnnxCall& c) { return call("_npi_less", {draw_noise(c, false), c[0]}); });
});

}  // namespace
}  // namespace mx
