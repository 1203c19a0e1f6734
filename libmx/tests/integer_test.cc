#include "mx/kernels/integer.h"

#include <cmath>

#include "check.h"
#include "draws.h"
#include "mx/resource/scratch.h"

// Every table that this CPU can run, against int64 arithmetic.

namespace mx::test {
namespace {

// The extremes are those at which sums of 16 bits would saturate. Some kinds have them only now and then,
// among bytes that lie near `usual`.
std::vector<uint8_t> draw_bytes(Draws& draws, int64_t count, DType dtype, uint8_t usual = 0) {
  const int64_t kind = draws.between(0, 5);
  const int64_t spread = draws.one_of({20, 70});
  const uint8_t flip = ByteCoding::of(dtype).flip;
  std::vector<uint8_t> bytes(count);
  for (int64_t index = 0, extremes = 0; index < count; ++index) {
    if (kind < 2 || draws.between(0, 200) == 0) extremes = draws.between(1, 9);
    int64_t number = std::clamp<int64_t>((usual ^ flip) + draws.between(-spread, spread), 0, 255);
    if (extremes-- > 0) number = kind == 0 ? 255 : draws.one_of({0, 255, 255});
    bytes[index] = (kind == 2 ? draws.between(0, 255) : number) ^ flip;
  }
  return bytes;
}

DType draw_dtype(Draws& draws) { return draws.between(0, 1) == 0 ? DType::uint8 : DType::int8; }
int64_t number_in(uint8_t byte, DType dtype) {
  return dtype == DType::int8 ? static_cast<int8_t>(byte) : byte;
}

SlidingWindow draw_window(Draws& draws, bool is_three_by_three) {
  SlidingWindow window{draws.between(1, 2), is_three_by_three ? 2 : static_cast<int>(draws.between(1, 3))};
  for (WindowAxis& axis : std::span(window.axes).last(window.rank)) {
    axis.kernel = is_three_by_three ? 3 : draws.one_of({1, 1, 2, 3, 3, window.rank < 3 ? 5 : 2});
    axis.stride = is_three_by_three ? 1 : draws.one_of({1, 1, 2, 3});
    axis.dilation = is_three_by_three ? 1 : draws.one_of({1, 1, 2});
    axis.pad = draws.one_of({0, 0, 1, 3});
    axis.output = draws.between(1, window.rank == 1 ? 200 : window.rank == 2 ? 11 : 4);
    axis.input =
        std::max<int64_t>(1, axis.first_input(axis.output - 1) + axis.extent() - draws.between(-1, 2));
  }
  return window;
}

ConvolutionGeometry draw_geometry(Draws& draws) {
  const int64_t kind = draws.between(0, 3);
  const SlidingWindow window = draw_window(draws, kind == 0);
  if (kind == 1) {
    const int64_t channels = draws.between(1, 100);
    return {window, channels, channels, channels};
  }
  const int64_t groups = kind == 2 ? draws.between(2, 6) : 1;
  return {window, groups * draws.between(1, 80 / groups), groups * draws.between(1, 90 / groups), groups};
}

struct IntegerCase {
  IntegerCase(const ConvolutionGeometry& sizes, Draws& draws)
      : geometry(sizes),
        data_dtype(draw_dtype(draws)),
        weight_dtype(draw_dtype(draws)),
        length(sizes.channels / sizes.groups * sizes.window.taps()),
        stride(sizes.channels + draws.one_of({0, 0, 5})),
        data_zero(draw_bytes(draws, 1, data_dtype)[0]),
        data(draw_bytes(draws, ((sizes.window.input_pixels() - 1) * stride) + sizes.channels, data_dtype,
                        data_zero)),
        weight(draw_bytes(draws, sizes.filters * length, weight_dtype)),
        weight_zeros(draw_bytes(draws, draws.one_of({0, 1, sizes.filters}), weight_dtype)) {}

  std::vector<int64_t> exact_sums() const {
    const int64_t own_channels = geometry.channels / geometry.groups;
    const int64_t taps = geometry.window.taps();
    std::vector<int64_t> sums;
    for (int64_t pixel = 0; pixel < geometry.window.output_pixels(); ++pixel) {
      for (int64_t filter = 0; filter < geometry.filters; ++filter) {
        const int64_t first = filter / (geometry.filters / geometry.groups) * own_channels;
        const uint8_t zero = weight_zeros.empty() ? 0 : weight_zeros[filter % weight_zeros.size()];
        int64_t& sum = sums.emplace_back();
        geometry.window.for_each_tap(pixel, [&](int64_t tap, int64_t source) {
          for (int64_t channel = 0; channel < own_channels; ++channel) {
            const uint8_t factor = weight[(filter * length) + (channel * taps) + tap];
            sum += (number_in(data[(source * stride) + first + channel], data_dtype) -
                    number_in(data_zero, data_dtype)) *
                   (number_in(factor, weight_dtype) - number_in(zero, weight_dtype));
          }
        });
      }
    }
    return sums;
  }

  /// Calls `check(name)` after each method of each table has written to `to`.
  void run_all(const IntegerDestination& to, FunctionRef<void(const std::string&)> check) const {
    for (const auto& kernels : integer_kernels()) {
      for (const auto method : {IntegerMethod::direct, IntegerMethod::depthwise, IntegerMethod::winograd,
                                IntegerMethod::winograd_large}) {
        const IntegerConvolution convolution{geometry, method, kernels};
        if (!convolution.is_possible(method)) continue;
        std::vector<int32_t> packed(convolution.packed_words());
        convolution.pack({const_cast<uint8_t*>(weight.data()), {}, weight_dtype}, weight_zeros,
                         packed.data());
        std::fill_n(static_cast<char*>(to.data),
                    geometry.window.output_pixels() * to.stride * size_of(to.dtype), 77);
        convolution.run({data.data(), ByteCoding::of(data_dtype, data_zero)}, stride, packed.data(), to);
        check(text("table ", &kernels - integer_kernels().data(), " with method ", static_cast<int>(method)));
      }
    }
  }

  void check_sums(unsigned seed) const {
    const std::vector<int64_t> want = exact_sums();
    std::vector<int32_t> got(want.size());
    run_all({.data = got.data(), .stride = geometry.filters}, [&](const std::string& name) {
      require(std::ranges::equal(got, want), name, " has wrong sums with seed ", seed);
    });
  }

  ConvolutionGeometry geometry;
  DType data_dtype;
  DType weight_dtype;
  int64_t length;
  int64_t stride;
  uint8_t data_zero;
  std::vector<uint8_t> data;
  std::vector<uint8_t> weight;
  std::vector<uint8_t> weight_zeros;
};

const Test integer_sums("integer sums are exact", [] {
  for_each_seed(
      400, [](Draws& draws, unsigned seed) { IntegerCase(draw_geometry(draws), draws).check_sums(seed); });
});

const Test longest_sums("the longest integer sums are exact", [] {
  SlidingWindow three_by_three;
  three_by_three.axes[1] = three_by_three.axes[2] = {.input = 4, .output = 2, .kernel = 3};
  for (unsigned seed = 0; seed < 24; ++seed) {
    Draws draws(seed);
    IntegerCase({{}, most_integer_terms, 5}, draws).check_sums(seed);
    IntegerCase({three_by_three, most_integer_terms / 36, 5}, draws).check_sums(seed);
    // With weights of 127, the most that large tiles take, and one more.
    for (const int64_t channels : {115, 116}) {
      IntegerCase sample({three_by_three, channels, 5}, draws);
      std::ranges::fill(sample.weight, 127);
      sample.weight_zeros.clear();
      sample.check_sums(seed);
    }
  }
});

double activated(double x, const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::relu: return std::max(x, 0.0);
    case Activation::Kind::leaky_relu: return x > 0 ? x : x * activation.alpha;
    case Activation::Kind::clip: return std::clamp<double>(x, activation.alpha, activation.beta);
    default: return x;
  }
}

double level_of(double x, const ScaledCoding& coding) {
  return std::clamp<double>(std::nearbyint(x / coding.scale), -coding.zero, 255 - coding.zero);
}

// With scales that are powers of two, float32 is exact too, and many results are ties.
const Test integer_stores("integer stores round halves to even and saturate", [] {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Draws draws(seed);
    const int64_t filters = draws.between(1, 140);
    const IntegerCase sample({draw_window(draws, true), 1, filters}, draws);
    const std::vector<int64_t> sums = sample.exact_sums();
    const auto power = [&](int64_t low, int64_t high) {
      return std::ldexp(1.0F, static_cast<int>(draws.between(low, high)));
    };
    const auto draw_coding = [&](DType dtype) {
      return ScaledCoding{ByteCoding::of(dtype, draws.between(0, 255)), power(-1, 2)};
    };
    std::vector<int32_t> integer_bias(filters);
    std::vector<float> multipliers(draws.one_of({1, filters}));
    std::vector<float> bias(filters);
    std::ranges::generate(integer_bias, [&] { return draws.between(-999, 999); });
    std::ranges::generate(multipliers, [&] { return power(-10, -1); });
    std::ranges::generate(bias, [&] { return static_cast<float>(draws.between(-99, 99)) / 2; });
    const std::vector<uint8_t> bytes = draw_bytes(draws, std::ssize(sums), DType::uint8);
    const std::vector<float> floats(bytes.begin(), bytes.end());

    IntegerDestination to{integer_bias, multipliers, nullptr, bias};
    if (draws.between(0, 2) == 0) to.rounding = draw_coding(draw_dtype(draws));
    const int64_t residual_kind = draws.between(0, 3);
    if (residual_kind == 0) to.residual_coding = draw_coding(draw_dtype(draws));
    if (residual_kind < 2)
      to.residual = to.residual_coding ? static_cast<const void*>(bytes.data()) : floats.data();
    to.activation = {static_cast<Activation::Kind>(draws.between(0, 3)), -0.5, 60.5};
    to.dtype = draws.between(0, 3) == 0 ? DType::float32 : draw_dtype(draws);
    to.coding = draw_coding(to.dtype);
    to.stride = filters;
    const ScratchView got({std::ssize(sums)}, to.dtype);
    to.data = got.data;
    sample.run_all(to, [&](const std::string& name) {
      for (size_t index = 0; index < sums.size(); ++index) {
        const size_t column = index % filters;
        double want = (static_cast<double>(sums[index] + integer_bias[column]) *
                       multipliers[column % multipliers.size()]) +
                      bias[column];
        if (to.rounding) want = level_of(want, *to.rounding) * to.rounding->scale;
        const ScaledCoding coding = to.residual_coding.value_or(ScaledCoding());
        if (to.residual != nullptr)
          want += static_cast<double>((bytes[index] ^ coding.flip) - coding.zero) * coding.scale;
        want = activated(want, to.activation);
        const bool is_right =
            to.dtype == DType::float32
                ? got.as<float>()[index] == want
                : (got.as<uint8_t>()[index] ^ to.coding.flip) - to.coding.zero == level_of(want, to.coding);
        require(is_right, name, " stores a wrong result at ", index, " with seed ", seed);
      }
    });
  }
});

}  // namespace
}  // namespace mx::test
