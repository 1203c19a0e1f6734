#include "runs.h"

namespace mx {

Runs::Runs(const SlidingWindow& window, const uint8_t* images, int64_t stride, int64_t channels, uint8_t fill)
    : window_(window), images_(images), stride_(stride), padding_(channels, fill) {
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
  };
  if (!std::ranges::all_of(window.axes, is_pointwise)) return;
  window_ = {};
  window_.axes[2].input = window_.axes[2].output = window.output_pixels();
}

// Until the next tap enters the image, or the last one inside leaves it.
int64_t Runs::length_from(int64_t position) const {
  const WindowAxis& axis = window_.axes[2];
  int64_t distance = (axis.output - position) * axis.stride;
  for (int64_t tap = 0, x = axis.first_input(position); tap < axis.kernel && x < axis.input;
       ++tap, x += axis.dilation)
    distance = std::min(distance, x < 0 ? -x : axis.input - x);
  return axis.stride == 1 ? distance : ceil_div(distance, axis.stride);
}

void Runs::for_each(int64_t begin, int64_t end,
                    FunctionRef<void(int64_t, int64_t, const TapBytes*)> visit) const {
  const WindowAxis& axis = window_.axes[2];
  SmallVector<TapBytes, 64> taps(window_.taps());
  for (int64_t pixel = begin, count = 0; pixel < end; pixel += count) {
    count = std::min(end - pixel, length_from(pixel % axis.output));
    std::ranges::fill(taps, TapBytes{padding_.data(), 0});
    window_.for_each_tap(pixel, [&](int64_t tap, int64_t source) {
      taps[tap] = {images_ + (source * stride_), axis.stride * stride_};
    });
    visit(pixel, count, taps.data());
  }
}

}  // namespace mx
