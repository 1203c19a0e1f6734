#include <numeric>

#include "integer_methods.h"
#include "mx/common/parallel.h"
#include "vector_kernels.h"

namespace mx {
namespace {

constexpr int64_t line_words = 16;

const IntegerMethodTable& table_of(IntegerMethod method) {
  return method == IntegerMethod::direct      ? integer_direct
         : method == IntegerMethod::depthwise ? integer_depthwise
                                              : integer_winograd;
}

// The sums of the filters come first.
int64_t header_words(const ConvolutionGeometry& geometry) { return round_up(geometry.filters, line_words); }

}  // namespace

bool IntegerConvolution::is_possible(IntegerMethod other) const {
  const auto& [window, channels, filters, groups] = geometry;
  if (other == IntegerMethod::direct) return true;
  if (channels < 2 * kernels->lanes) return false;
  if (other == IntegerMethod::depthwise) return groups == channels && filters == channels;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return kernels->multiply_shorts != nullptr && groups == 1 && window.rank == 2 && is_plain(window.axes[1]) &&
         is_plain(window.axes[2]) && 4 * window.taps() * channels <= most_integer_terms;
}

IntegerMethod IntegerConvolution::best_method() const {
  if (is_possible(IntegerMethod::depthwise)) return IntegerMethod::depthwise;
  // Winograd's weights are 3.6 or 8 times as large, and must serve enough pixels to pay for their reading.
  const auto& [depth, height, width] = geometry.window.axes;
  const int64_t side = std::min(height.output, width.output);
  const int64_t pixels = geometry.window.output_pixels();
  if (!is_possible(IntegerMethod::winograd) || pixels < 96 || side < 4 || geometry.filters < kernels->panel)
    return IntegerMethod::direct;
  const bool pays_large = side >= 11 && pixels >= geometry.channels * geometry.filters / 100;
  return pays_large ? IntegerMethod::winograd_large : IntegerMethod::winograd;
}

int64_t IntegerConvolution::packed_words() const {
  return header_words(geometry) + table_of(method).packed_words(*this);
}

void IntegerConvolution::pack(const View& weight, std::span<const uint8_t> zero_points,
                              int32_t* packed) const {
  const int64_t length = geometry.channels / geometry.groups * geometry.window.taps();
  const GivenWeight given{weight.as<uint8_t>(), weight.dtype, length, zero_points};
  std::fill_n(packed, packed_words(), 0);
  parallel_each(geometry.filters, length, [&](int64_t filter) {
    const ByteCoding coding = given.coding(filter);
    const uint8_t* const first = given.data + (filter * length);
    packed[filter] = std::accumulate(first, first + length, 0, [=](int32_t sum, uint8_t byte) {
      return sum + (byte ^ coding.flip) - coding.zero;
    });
  });
  table_of(method).pack(*this, given, packed + header_words(geometry));
}

void IntegerConvolution::run(const CodedBytes& source, int64_t stride, const int32_t* packed,
                             const IntegerDestination& to) const {
  if (geometry.window.output_pixels() == 0 || geometry.filters == 0) return;
  table_of(method).run(*this, {source, stride, packed, packed + header_words(geometry), to});
}

void for_each_staged(int64_t blocks, int64_t chunks, int threads, int64_t words,
                     FunctionRef<void(int64_t, int32_t*)> stage,
                     FunctionRef<void(int64_t, int64_t, int32_t*)> body) {
  // One thread may do the shares of several members, so the workspace itself says what it holds.
  SmallVector<char, 64> has_started(threads, 0);
  parallel_tasks(blocks * chunks, threads, [&](int64_t task, int member) {
    auto* const memory = reinterpret_cast<int32_t*>(thread_workspace(line_words + words));
    int64_t& held = *reinterpret_cast<int64_t*>(memory);
    const int64_t block = task / chunks;
    if (has_started[member] == 0) {
      has_started[member] = 1;
      held = -1;
    }
    if (std::exchange(held, block) != block) stage(block, memory + line_words);
    body(block, task % chunks, memory + line_words);
  });
}

}  // namespace mx
