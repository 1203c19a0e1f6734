#include "pooling_slabs.h"

#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"

namespace mx {
namespace {

void pool_converted(const PoolingSlab& slab, FunctionRef<void(const PoolingSlab&)> pool) {
  const DType dtype = slab.images.dtype;
  const DType wide = is_floating(dtype) ? DType::float32 : DType::float64;
  const ScratchView images(slab.images.shape, wide);
  const ScratchView pooled(slab.pooled.shape, wide);
  if (dtype == DType::int64) checked_magnitude(slab.images);
  copy(slab.images, images);
  pool({slab.window, slab.first_pixel, slab.channels, images.reshaped(images.shape),
        pooled.reshaped(pooled.shape)});
  copy_results(pooled, slab.pooled);
  if (dtype == DType::int64) checked_magnitude(slab.pooled);
}

}  // namespace

void for_each_pooling_slab(const SlidingWindow& window, const View& images, const View& pooled,
                           FunctionRef<void(const PoolingSlab&)> pool) {
  const int64_t channels = images.shape.back();
  if (pooled.elements() == 0) return;
  if (images.dtype == DType::float32 || images.dtype == DType::float64)
    return pool({window, 0, channels, images, pooled});

  constexpr int64_t slab_elements = 1 << 18;
  const WindowAxis& axis = window.axes[3 - window.rank];
  const int64_t input_row = images.shape.product(2, images.shape.rank());
  const int64_t output_row = pooled.shape.product(2, pooled.shape.rank());
  const int64_t room = slab_elements / std::max<int64_t>(input_row, 1);
  const bool takes_whole_images = room >= axis.input;
  const int64_t most_images = std::max<int64_t>(1, room / std::max<int64_t>(axis.input, 1));
  const int64_t most_rows = takes_whole_images ? axis.output : std::max<int64_t>(1, room / axis.stride);
  for (int64_t image = 0; image < window.batch; image += most_images) {
    for (int64_t row = 0; row < axis.output; row += most_rows) {
      SlidingWindow part = window;
      part.batch = std::min(most_images, window.batch - image);
      WindowAxis& cut = part.axes[3 - window.rank];
      int64_t first = 0;
      if (!takes_whole_images) {
        cut.output = std::min(most_rows, axis.output - row);
        first = std::clamp<int64_t>(axis.first_input(row), 0, axis.input - 1);
        cut.input =
            std::clamp(axis.first_input(row + cut.output - 1) + axis.extent(), first + 1, axis.input) - first;
        cut.pad = first - axis.first_input(row);
      }
      const int64_t start = ((image * axis.output) + row) * output_row;
      pool_converted(
          {part, start / channels, channels,
           part_of(images, ((image * axis.input) + first) * input_row, part.batch * cut.input * input_row),
           part_of(pooled, start, part.batch * cut.output * output_row)},
          pool);
    }
  }
}

}  // namespace mx
