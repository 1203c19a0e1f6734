#include "methods.h"
#include "mx/common/parallel.h"

namespace mx {
namespace {

// With a stride of one, the adjoint is a convolution with mirrored taps.
WindowAxis adjoint_of(const WindowAxis& axis) {
  return {axis.output, axis.input, axis.kernel, 1, axis.dilation, axis.extent() - 1 - axis.pad};
}

}  // namespace

bool depthwise::try_strips(const PreparedConvolution& convolution, const float* source, const float* packed,
                           const Destination& to) {
  const SlidingWindow& window = convolution.geometry.window;
  const bool is_transposed = convolution.is_transposed;
  if (window.rank > 2 || (window.axes[2].dilation != 1 && window.axes[2].stride != 1)) return false;
  if (is_transposed && (window.axes[1].stride != 1 || window.axes[2].stride != 1)) return false;
  const WindowAxis height = is_transposed ? adjoint_of(window.axes[1]) : window.axes[1];
  const WindowAxis width = is_transposed ? adjoint_of(window.axes[2]) : window.axes[2];
  const StripKernel kernel = vector_kernels().strip_kernel(width.kernel, width.stride);
  // Pixels that lie a dilation apart share their inputs, so each such phase of a row has its own strips.
  const int64_t phases = width.dilation;
  if (kernel.convolve == nullptr || 2 * (width.output / phases) < kernel.pixels) return false;

  const int64_t channels = convolution.geometry.channels;
  const int64_t pixel_step = convolution.source_stride;
  const int64_t tap_step = is_transposed ? -whole_vectors(channels) : whole_vectors(channels);
  const float* const weights = is_transposed ? packed - ((window.taps() - 1) * tap_step) : packed;
  // A strip has one wide window.
  WindowAxis under_strip = width;
  under_strip.kernel = ((kernel.pixels - 1) * width.stride) + width.kernel;
  const int64_t span = kernel.pixels * phases;
  const int64_t strips_per_row = ceil_div(width.output, span) * phases;
  const int64_t cost = kernel.pixels * channels * ceil_div(window.taps(), 4);
  parallel_for(window.batch * height.output * strips_per_row, cost, [&](int64_t begin, int64_t end) {
    Strip strip{.source = source,
                .pixel_step = phases * pixel_step,
                .row_step = height.dilation * width.input * pixel_step,
                .tap_step = tap_step,
                .channels = channels,
                .to = to};
    for (int64_t row = begin / strips_per_row; row * strips_per_row < end; ++row) {
      const TapsInside rows(height, row % height.output);
      const int64_t source_row =
          (row / height.output * height.input) + rows.origin + (rows.begin * height.dilation);
      strip.rows = rows.end - rows.begin;
      strip.weights = weights + (rows.begin * width.kernel * tap_step);
      const int64_t last = std::min(strips_per_row, end - (row * strips_per_row));
      for (int64_t index = std::max<int64_t>(0, begin - (row * strips_per_row)); index < last; ++index) {
        // Strips end with the row, so the first ones may start before it.
        const int64_t phase = phases == 1 ? 0 : index % phases;
        const int64_t x = width.output - ((strips_per_row - index + phase) * kernel.pixels) + phase;
        const int64_t first_x = x < 0 ? x + (ceil_div(-x, phases) * phases) : x;
        if (first_x >= x + span) continue;
        const TapsInside columns(under_strip, x);
        strip.columns_inside = columns.begin < columns.end ? (1U << columns.end) - (1U << columns.begin) : 0;
        strip.first = ((source_row * width.input) + columns.origin) * pixel_step;
        for (int64_t pixel = 0; pixel < kernel.pixels; ++pixel)
          strip.targets[pixel] = (row * width.output) + std::max(first_x, x + (pixel * phases));
        kernel.convolve(strip);
      }
    }
  });
  return true;
}

}  // namespace mx
