#include "mx/kernels/convolution.h"

#include <cmath>

#include "check.h"
#include "draws.h"
#include "mx/common/parallel.h"
#include "mx/kernels/gemm.h"

// The float32 kernels against float64, which takes another path: patches and BLAS.

namespace mx::test {
namespace {

std::vector<float> narrowed(const std::vector<double>& values) { return {values.begin(), values.end()}; }

void check_close(const std::vector<float>& got, const std::vector<double>& want, const char* what,
                 unsigned seed) {
  double largest = 1;
  for (const double value : want) largest = std::max(largest, std::abs(value));
  for (size_t index = 0; index < want.size(); ++index) {
    require(std::abs(got[index] - want[index]) < 2e-5 * largest, what, " with seed ", seed, " has ",
            got[index], " at ", index, ", not ", want[index]);
  }
}

// Unwritten results stay NaN.
std::vector<float> unwritten(size_t count) { return std::vector(count, std::nanf("")); }

void check_all_directions(const ConvolutionGeometry& geometry, Draws& draws, unsigned seed) {
  const std::vector<double> data = draws.numbers(geometry.window.input_pixels() * geometry.channels);
  const std::vector<double> output = draws.numbers(geometry.window.output_pixels() * geometry.filters);
  const std::vector<double> weight =
      draws.numbers(geometry.filters * geometry.channels / geometry.groups * geometry.window.taps());
  const std::vector<double> bias = draws.numbers(std::max(geometry.channels, geometry.filters));

  std::vector<double> want = output;
  std::vector<float> got = unwritten(want.size());
  convolve(geometry, data.data(), weight.data(), bias.data(), want.data());
  convolve(geometry, narrowed(data).data(), narrowed(weight).data(), narrowed(bias).data(), got.data());
  check_close(got, want, "convolve", seed);

  want = data;
  got = unwritten(want.size());
  convolve_to_data(geometry, output.data(), weight.data(), bias.data(), want.data());
  convolve_to_data(geometry, narrowed(output).data(), narrowed(weight).data(), narrowed(bias).data(),
                   got.data());
  check_close(got, want, "convolve_to_data", seed);

  want = weight;
  got = unwritten(want.size());
  convolve_to_weight(geometry, data.data(), output.data(), want.data());
  convolve_to_weight(geometry, narrowed(data).data(), narrowed(output).data(), got.data());
  check_close(got, want, "convolve_to_weight", seed);
}

WindowAxis fitted(WindowAxis axis) {
  axis.input = std::max(axis.input, axis.extent() - (2 * axis.pad));
  axis.output = ((axis.input + (2 * axis.pad) - axis.extent()) / axis.stride) + 1;
  return axis;
}

const Test any_window("convolutions with any window", [] {
  for_each_seed(400, [](Draws& draws, unsigned seed) {
    ConvolutionGeometry geometry;
    SlidingWindow& window = geometry.window;
    window.batch = draws.between(1, 3);
    window.rank = static_cast<int>(draws.one_of({1, 2, 2, 3}));
    for (int axis = 3 - window.rank; axis < 3; ++axis) {
      window.axes[axis] = fitted({.input = draws.between(1, window.rank == 1 ? 400 : 36 / window.rank),
                                  .kernel = draws.between(1, 6 - window.rank),
                                  .stride = draws.one_of({1, 1, 2, 3}),
                                  .dilation = draws.one_of({1, 1, 1, 2, 5}),
                                  .pad = draws.one_of({0, 1, 1, 2, 4})});
    }
    const bool is_depthwise = draws.between(0, 3) == 0;
    geometry.groups = is_depthwise ? draws.between(2, 150) : draws.one_of({1, 1, 1, 2, 3});
    geometry.channels = geometry.groups * (is_depthwise ? 1 : draws.one_of({1, 3, 16, 21, 70}));
    geometry.filters = geometry.groups * (is_depthwise ? 1 : draws.one_of({1, 5, 16, 40, 75}));
    check_all_directions(geometry, draws, seed);
  });
});

const Test pointwise("convolutions of one pixel, with many pixels or many channels", [] {
  for_each_seed(24, [](Draws& draws, unsigned seed) {
    ConvolutionGeometry geometry{.window = {.batch = draws.between(1, 2)},
                                 .channels = draws.one_of({24, 150, 512, 531}),
                                 .filters = draws.one_of({20, 96, 200})};
    const WindowAxis axis = {.input = draws.between(3, geometry.channels < 512 ? 30 : 12),
                             .stride = draws.one_of({1, 1, 1, 2}),
                             .pad = draws.one_of({0, 0, 0, 1})};
    geometry.window.axes[1] = geometry.window.axes[2] = fitted(axis);
    check_all_directions(geometry, draws, seed);
  });
});

const Test many_pixels("the weight's gradient in several chunks of pixels and bands of channels", [] {
  for_each_seed(16, [](Draws& draws, unsigned seed) {
    ConvolutionGeometry geometry{.window = {.batch = 2}, .groups = draws.one_of({1, 1, 2})};
    geometry.channels = geometry.groups * draws.one_of({16, 20, 50, 113});
    geometry.filters = geometry.groups * draws.one_of({17, 56, 150});
    const WindowAxis axis = {.input = draws.between(24, 33),
                             .kernel = draws.between(1, 3),
                             .stride = draws.one_of({1, 2}),
                             .dilation = draws.one_of({1, 1, 2}),
                             .pad = draws.between(0, 1)};
    geometry.window.axes[1] = geometry.window.axes[2] = fitted(axis);
    check_all_directions(geometry, draws, seed);
  });
});

const Test depthwise_strips("depthwise convolutions with common windows", [] {
  for_each_seed(250, [](Draws& draws, unsigned seed) {
    const int64_t channels = draws.one_of({2, 8, 13, 16, 37, 72});
    ConvolutionGeometry geometry{{.batch = draws.between(1, 2)}, channels, channels, channels};
    const int64_t stride = draws.one_of({1, 1, 2});
    geometry.window.axes[1] = fitted({.input = draws.between(1, 9),
                                      .kernel = draws.one_of({1, 3, 4, 7}),
                                      .stride = stride,
                                      .dilation = draws.one_of({1, 1, 3}),
                                      .pad = draws.between(0, 4)});
    geometry.window.axes[2] = fitted({.input = draws.between(1, 30),
                                      .kernel = draws.one_of({3, 5, 7}),
                                      .stride = stride,
                                      .dilation = draws.one_of({1, 1, 2, 3, 6}),
                                      .pad = draws.one_of({0, 1, 2, 3, 12})});
    check_all_directions(geometry, draws, seed);
  });
});

const Test narrow_groups("convolutions with narrow groups", [] {
  int chosen = 0;
  for_each_seed(100, [&](Draws& draws, unsigned seed) {
    ConvolutionGeometry geometry{.window = {.batch = draws.between(1, 2)}, .groups = draws.between(2, 19)};
    geometry.channels = geometry.filters = geometry.groups * draws.one_of({2, 4, 8, 16});
    for (int axis = 1; axis < 3; ++axis) {
      geometry.window.axes[axis] = fitted({.input = draws.between(1, 15),
                                           .kernel = draws.between(1, 3),
                                           .stride = draws.one_of({1, 1, 2}),
                                           .dilation = draws.one_of({1, 1, 2}),
                                           .pad = draws.between(0, 3)});
    }
    chosen += PackedConvolution::choose(geometry)->method == ConvolutionMethod::narrow_groups ? 1 : 0;
    check_all_directions(geometry, draws, seed);
  });
  check(chosen >= 40);
});

const Test separate_groups("a NaN stays in its group", [] {
  const ConvolutionGeometry geometry{.channels = 16, .filters = 16, .groups = 4};
  std::vector<float> data(16, 1);
  data[5] = std::nanf("");
  std::vector<float> got(16);
  convolve<float>(geometry, data.data(), std::vector<float>(64, 1).data(), nullptr, got.data());
  for (int filter = 0; filter < 16; ++filter)
    check(filter / 4 == 1 ? std::isnan(got[filter]) : got[filter] == 4);
  std::vector<float> gradient(64);
  convolve_to_weight<float>(geometry, data.data(), std::vector<float>(16, 2).data(), gradient.data());
  for (int index = 0; index < 64; ++index)
    check(index / 16 == 1 && index % 4 == 1 ? std::isnan(gradient[index]) : gradient[index] == 2);
});

const Test subnormal_weights("subnormal weights count as zero, unless all of a layer's are tiny", [] {
  constexpr float subnormal = 0x1p-130F;
  constexpr float huge = 0x1p40F;
  const WindowAxis axis = fitted({.input = 14, .kernel = 3});
  for (const auto& [method, groups] : {std::pair(ConvolutionMethod::direct, 1),
                                       {ConvolutionMethod::winograd, 1},
                                       {ConvolutionMethod::narrow_groups, 8},
                                       {ConvolutionMethod::depthwise, 16}}) {
    ConvolutionGeometry geometry{.channels = 16, .filters = 16, .groups = groups};
    geometry.window.axes[1] = geometry.window.axes[2] = axis;
    const PreparedConvolution convolution({geometry, false, method}, geometry.channels);
    const int64_t terms = geometry.channels / groups * geometry.window.taps();
    const std::vector<float> data(geometry.window.input_pixels() * geometry.channels, huge);
    const auto first_filter_beside = [&](float others) {
      std::vector<float> weight(geometry.filters * terms, others);
      std::fill_n(weight.begin(), terms, subnormal);
      std::vector<float> packed(convolution.packed_elements());
      convolution.pack(weight.data(), packed.data());
      std::vector<float> got = unwritten(geometry.window.output_pixels() * geometry.filters);
      convolution.run(data.data(), packed.data(), {got.data(), geometry.filters});
      return got[0];
    };
    check(first_filter_beside(0.5) == 0);
    const float exact = subnormal * huge * static_cast<float>(terms);
    check(std::abs((first_filter_beside(0x1p-100F) / exact) - 1) < 1e-3);
  }
});

/// By the direct method, with a bias, a leaky ReLU, and a residual that the result replaces.
std::vector<float> convolve_onto(std::vector<float> result, const ConvolutionGeometry& geometry,
                                 const std::vector<float>& data, const std::vector<float>& weight,
                                 const std::vector<float>& bias) {
  const PreparedConvolution convolution({geometry}, geometry.channels);
  std::vector<float> packed(convolution.packed_elements());
  convolution.pack(weight.data(), packed.data());
  const Activation leaky{Activation::Kind::leaky_relu, 0.5};
  convolution.run(data.data(), packed.data(),
                  {result.data(), geometry.filters, bias.data(), result.data(), geometry.filters, leaky});
  return result;
}

const Test skipped_zeros("zeros in the data are skipped without changing a digit", [] {
  for_each_seed(120, [](Draws& draws, unsigned seed) {
    ConvolutionGeometry geometry{.window = {.batch = draws.between(1, 2)},
                                 .channels = draws.one_of({16, 24, 48, 58, 64, 116, 144, 603}),
                                 .filters = draws.between(33, 270)};
    for (int axis = 1; axis < 3; ++axis) {
      geometry.window.axes[axis] = fitted({.input = draws.between(4, 4 + (400 / geometry.channels)),
                                           .kernel = draws.one_of({1, 1, 1, 2, 3}),
                                           .stride = draws.one_of({1, 1, 2}),
                                           .pad = draws.one_of({0, 0, 1})});
    }
    std::vector<double> data = draws.numbers(geometry.window.input_pixels() * geometry.channels);
    const int64_t zeros_in_ten = draws.one_of({5, 7, 9, 10});
    for (double& value : data) value = draws.between(0, 9) < zeros_in_ten ? 0 : value / 3;
    const std::vector<double> weight =
        draws.numbers(geometry.filters * geometry.channels * geometry.window.taps());
    const std::vector<double> bias = draws.numbers(geometry.filters);
    const std::vector<double> residual = draws.numbers(geometry.window.output_pixels() * geometry.filters);
    const auto result_with = [&](const std::vector<double>& filters) {
      return convolve_onto(narrowed(residual), geometry, narrowed(data), narrowed(filters), narrowed(bias));
    };

    std::vector<double> want = residual;
    convolve(geometry, data.data(), weight.data(), bias.data(), want.data());
    std::ranges::transform(want, residual, want.begin(),
                           [](double sum, double more) { return std::max(sum + more, (sum + more) / 2); });
    const std::vector<float> got = result_with(weight);
    check_close(got, want, "convolve", seed);

    // With one infinite weight, nothing may be skipped.
    std::vector<double> spoilt = weight;
    spoilt[0] = INFINITY;
    const std::vector<float> dense = result_with(spoilt);
    for (int64_t index = 0; index < std::ssize(got); ++index) {
      bool meets_infinity = false;
      if (index % geometry.filters == 0) {
        geometry.window.for_each_tap(index / geometry.filters,
                                     [&](int64_t tap, int64_t /*pixel*/) { meets_infinity |= tap == 0; });
      }
      require(meets_infinity ? !std::isfinite(dense[index]) : dense[index] == got[index], "seed ", seed,
              " has ", dense[index], " and ", got[index], " at ", index);
    }
  });
});

const Test winograd("convolutions by Winograd's method", [] {
  int chosen = 0;
  for_each_seed(40, [&](Draws& draws, unsigned seed) {
    ConvolutionGeometry geometry{.channels = draws.one_of({16, 19, 64, 150}),
                                 .filters = draws.one_of({16, 27, 64, 140})};
    const bool has_few_tiles = seed % 4 == 0;
    geometry.window.batch = has_few_tiles ? 1 : draws.between(1, 3);
    for (int axis = 1; axis < 3; ++axis)
      geometry.window.axes[axis] =
          fitted({.input = has_few_tiles ? draws.between(7, 15) : draws.between(5, 34),
                  .kernel = 3,
                  .pad = has_few_tiles ? 1 : draws.one_of({0, 1, 1, 3})});
    chosen += is_winograd(PackedConvolution::choose(geometry)->method) ? 1 : 0;
    check_all_directions(geometry, draws, seed);
  });
  check(chosen >= 30);
});

const Test products("products of any shape", [] {
  for_each_seed(200, [](Draws& draws, unsigned seed) {
    const auto side = [&] { return draws.between(1, draws.one_of({1, 3, 40, 130, 900})); };
    const GemmSizes sizes{side(), side(), side()};
    const bool a_is_transposed = draws.between(0, 1) == 1;
    const bool b_is_transposed = draws.between(0, 1) == 1;
    const int64_t a_stride = (a_is_transposed ? sizes.rows : sizes.depth) + draws.between(0, 2);
    const int64_t b_stride = (b_is_transposed ? sizes.depth : sizes.columns) + draws.between(0, 2);
    const int64_t c_stride = sizes.columns + draws.between(0, 2);
    const std::vector<double> a = draws.numbers(a_stride * (a_is_transposed ? sizes.depth : sizes.rows));
    const std::vector<double> b = draws.numbers(b_stride * (b_is_transposed ? sizes.columns : sizes.depth));
    std::vector<double> want = draws.numbers(c_stride * sizes.rows);
    std::vector<float> got = narrowed(want);
    const auto beta = static_cast<float>(draws.between(0, 1));
    gemm<double>(sizes, {a.data(), a_stride, a_is_transposed}, {b.data(), b_stride, b_is_transposed},
                 want.data(), c_stride, 1, beta);
    gemm<float>(sizes, {narrowed(a).data(), a_stride, a_is_transposed},
                {narrowed(b).data(), b_stride, b_is_transposed}, got.data(), c_stride, 1, beta);
    check_close(got, want, "gemm", seed);
  });
});

}  // namespace
}  // namespace mx::test
