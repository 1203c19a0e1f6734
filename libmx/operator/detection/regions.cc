#include "regions.h"

#include "mx/common/parallel.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/strided.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

// The kernels keep channels last, so that one tap is one vector loop.

template <class T>
void add_scaled(T* target, const T* source, T weight, int64_t count) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) target[index] += weight * source[index];
}

/// Copies (outer, rows, columns) to (outer, columns, rows).
template <class T>
void swap_last_axes(const T* source, const Shape& shape, T* target) {
  const Dims order = {0, 2, 1};
  copy_strided(Strided(view_of(source, shape)).permuted(order), view_of(target, shape.permuted(order)));
}

/// The sizes of one call, and its regions.
struct Layout {
  Layout(const View& features, const View& rois, const View& pooled)
      : batch(features.shape[0]),
        regions(pooled.shape[0]),
        channels(pooled.shape[1]),
        bins(pooled.shape.product(2, 4)),
        pixels(features.shape.product(1, 4) / channels),
        columns(rois.shape[1]),
        numbers(rois) {}

  /// Lists the bins of `region`, and returns its image or -1.
  int64_t list(int64_t region, ListBins list_bins, Bins& listed) const {
    listed.taps.clear();
    listed.ends.clear();
    const double* row = numbers.data() + (region * columns);
    const int64_t image = image_of_region(row[0], batch);
    if (image >= 0) list_bins(row + 1, listed);
    return image;
  }

  int64_t batch;
  int64_t regions;
  int64_t channels;
  int64_t bins;
  int64_t pixels;
  int64_t columns;
  ReadAs<double> numbers;
};

template <class T>
void pool(const Layout& layout, const T* features, T* pooled, ListBins list_bins) {
  const int64_t channels = layout.channels;
  const Scratch<T> by_pixel(layout.batch * layout.pixels * channels);
  swap_last_axes(features, {layout.batch, channels, layout.pixels}, by_pixel.data());
  parallel_for(layout.regions, 8 * layout.bins * channels, [&](int64_t begin, int64_t end) {
    Bins bins;
    const Scratch<T> sums(layout.bins * channels);
    for (int64_t region = begin; region < end; ++region) {
      std::ranges::fill(sums, 0);
      const int64_t image = layout.list(region, list_bins, bins);
      vectorized_for<T>([&] {
        for (int64_t bin = 0; bin < std::ssize(bins.ends); ++bin) {
          add_rows(&sums[bin * channels], channels, std::ssize(bins[bin]), [&](const auto& add) {
            for (const auto& [pixel, weight] : bins[bin])
              add(&by_pixel[((image * layout.pixels) + pixel) * channels], weight);
          });
        }
      });
      swap_last_axes(sums.data(), {1, layout.bins, channels}, pooled + (region * sums.size()));
    }
  });
}

template <class T>
void spread(const Layout& layout, const T* pooled, T* features, ListBins list_bins) {
  const int64_t channels = layout.channels;
  const Scratch<T> by_pixel(layout.batch * layout.pixels * channels);
  fill(by_pixel.view({by_pixel.size()}), 0);
  // Regions overlap, so threads take bands of channels instead.
  constexpr int64_t band = 16;
  parallel_for(ceil_div(channels, band), 8 * band * layout.regions * layout.bins,
               [&](int64_t begin, int64_t end) {
                 const int64_t first = begin * band;
                 const int64_t count = std::min(channels, end * band) - first;
                 Bins bins;
                 const Scratch<T> by_bin(layout.bins * count);
                 for (int64_t region = 0; region < layout.regions; ++region) {
                   const int64_t image = layout.list(region, list_bins, bins);
                   swap_last_axes(pooled + (((region * channels) + first) * layout.bins),
                                  {1, count, layout.bins}, by_bin.data());
                   vectorized_for<T>([&] {
                     for (int64_t bin = 0; bin < std::ssize(bins.ends); ++bin) {
                       for (const auto& [pixel, weight] : bins[bin]) {
                         T* target = &by_pixel[(((image * layout.pixels) + pixel) * channels) + first];
                         add_scaled<T>(target, &by_bin[bin * count], weight, count);
                       }
                     }
                   });
                 }
               });
  swap_last_axes(by_pixel.data(), {layout.batch, layout.pixels, channels}, features);
}

template <class T>
using Kernel = void (*)(const Layout&, const T*, T*, ListBins);

template <class T>
void run_as(Kernel<T> kernel, const Layout& layout, const View& source, const View& target,
            ListBins list_bins) {
  const ReadAs<T> values(source);
  if (target.dtype == dtype_of<T>) return kernel(layout, values.data(), target.as<T>(), list_bins);
  const ScratchView result(target.shape, dtype_of<T>);
  kernel(layout, values.data(), result.as<T>(), list_bins);
  copy(result, target);
}

}  // namespace

void pool_regions(const View& features, const View& rois, const View& pooled, ListBins list_bins) {
  if (features.elements() == 0 || pooled.elements() == 0) return fill(pooled, 0);
  const Layout layout(features, rois, pooled);
  if (features.dtype == DType::float64) return run_as(pool<double>, layout, features, pooled, list_bins);
  run_as(pool<float>, layout, features, pooled, list_bins);
}

void spread_regions(const View& pooled, const View& rois, const View& features, ListBins list_bins) {
  if (features.elements() == 0 || pooled.elements() == 0) return fill(features, 0);
  const Layout layout(features, rois, pooled);
  // Each bin may add to the same pixel.
  constexpr int64_t most_float_bins = 1 << 16;
  if (features.dtype == DType::float64 || layout.regions * layout.bins > most_float_bins * layout.batch)
    return run_as(spread<double>, layout, pooled, features, list_bins);
  run_as(spread<float>, layout, pooled, features, list_bins);
}

int64_t image_of_region(double number, int64_t batch) {
  require(number < batch, "a region is in image ", number, ", but data has only ", batch, " images");
  return number < 0 ? -1 : static_cast<int64_t>(number);
}

int64_t count_regions(Inference& io, int64_t columns) {
  io.expect_input(1, {unknown_size, columns});
  io.shape(0, 4, "(batch, channel, height, width)");
  return io.shape(1)[0];
}

}  // namespace mx
