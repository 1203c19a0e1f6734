#include "methods.h"
#include "mx/common/parallel.h"

namespace mx {
namespace {

// With a stride of one, the adjoint is a convolution with mirrored taps.
WindowAxis adjoint_of(const WindowAxis& axis) {
  return {axis.output, axis.input, axis.kernel, 1, axis.dilation, axis.extent() - 1 - axis.pad};
}

/// Those of `count` positions, `step` apart from `first` on, that lie in [0, size).
std::pair<int64_t, int64_t> positions_inside(int64_t first, int64_t step, int64_t count, int64_t size) {
  int64_t begin = 0;
  while (begin < count && first + (begin * step) < 0) ++begin;
  while (count > begin && first + ((count - 1) * step) >= size) --count;
  return {begin, count};
}

}  // namespace

bool depthwise::try_strips(const PreparedConvolution& convolution, const float* source, const float* packed,
                           const Destination& to) {
  const SlidingWindow& window = convolution.geometry.window;
  const bool is_transposed = convolution.is_transposed;
  if (window.rank > 2 || window.axes[2].dilation != 1) return false;
  if (is_transposed && (window.axes[1].stride != 1 || window.axes[2].stride != 1)) return false;
  const WindowAxis height = is_transposed ? adjoint_of(window.axes[1]) : window.axes[1];
  const WindowAxis width = is_transposed ? adjoint_of(window.axes[2]) : window.axes[2];
  const StripKernel kernel = vector_kernels().strip_kernel(width.kernel, width.stride);
  if (kernel.convolve == nullptr || 2 * width.output < kernel.pixels) return false;

  const int64_t channels = convolution.geometry.channels;
  const int64_t pixel_step = convolution.source_stride;
  const int64_t tap_step = is_transposed ? -whole_vectors(channels) : whole_vectors(channels);
  const float* const weights = is_transposed ? packed - ((window.taps() - 1) * tap_step) : packed;
  const int64_t columns = ((kernel.pixels - 1) * width.stride) + width.kernel;
  const int64_t strips_per_row = ceil_div(width.output, kernel.pixels);
  const int64_t cost = kernel.pixels * channels * ceil_div(window.taps(), 4);
  parallel_for(window.batch * height.output * strips_per_row, cost, [&](int64_t begin, int64_t end) {
    Strip strip{.source = source,
                .pixel_step = pixel_step,
                .row_step = height.dilation * width.input * pixel_step,
                .tap_step = tap_step,
                .channels = channels,
                .to = to};
    for (int64_t row = begin / strips_per_row; row * strips_per_row < end; ++row) {
      const int64_t top = height.first_input(row % height.output);
      const auto [first_tap, end_tap] = positions_inside(top, height.dilation, height.kernel, height.input);
      const int64_t source_row = (row / height.output * height.input) + top + (first_tap * height.dilation);
      strip.rows = end_tap - first_tap;
      strip.weights = weights + (first_tap * width.kernel * tap_step);
      const int64_t last = std::min(strips_per_row, end - (row * strips_per_row));
      for (int64_t index = std::max<int64_t>(0, begin - (row * strips_per_row)); index < last; ++index) {
        // Strips end with the row, so the first may start before it.
        const int64_t x = width.output - ((strips_per_row - index) * kernel.pixels);
        const auto [left, right] = positions_inside(width.first_input(x), 1, columns, width.input);
        strip.columns_inside = (1U << right) - (1U << left);
        strip.first = ((source_row * width.input) + width.first_input(x)) * pixel_step;
        for (int64_t pixel = 0; pixel < kernel.pixels; ++pixel)
          strip.targets[pixel] = (row * width.output) + std::max<int64_t>(0, x + pixel);
        kernel.convolve(strip);
      }
    }
  });
  return true;
}

}  // namespace mx
