#include "methods.h"
#include "mx/common/parallel.h"
#include "regions.h"
#include "weight_sums.h"

namespace mx {
namespace {

constexpr int64_t chunk_pixels = 192;

// The rows and terms of the convolution change places: each (tap, channel) is a sum over pixels.
std::vector<Row> weight_rows(const Region& region, const WeightLayout& layout, int64_t pixel_stride) {
  std::vector<Row> rows;
  rows.reserve(region.taps.size() * layout.channels);
  for (const Region::Tap& tap : region.taps) {
    for (int64_t channel = 0; channel < layout.channels; ++channel)
      rows.push_back({(tap.offset * pixel_stride) + channel, (channel * layout.taps) + tap.index});
  }
  return rows;
}

}  // namespace

void direct::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                float* weight) {
  const VectorKernels& kernels = vector_kernels();
  const WeightLayout layout({geometry});
  const auto tables = TermTables::of({geometry}, geometry.channels);
  const Regions& regions = tables->regions;
  const int threads =
      threads_for(static_cast<double>(regions.pixels()) * static_cast<double>(layout.elements()) / 32);

  sum_weight_gradient(
      layout, regions.pixels(), threads, weight,
      [&](int64_t group, int64_t panel, int64_t begin, int64_t end, float* sums) {
        const int64_t columns = layout.columns_of(panel);
        const int64_t width = whole_vectors(columns);
        const float* const gradients = output + (group * layout.columns) + (panel * layout.panel);
        float* const packed = thread_workspace(chunk_pixels * width);
        regions.for_each_part(begin, end, [&](size_t index, int64_t first, int64_t count) {
          const Region& region = regions.all()[index];
          const std::vector<Row> rows = weight_rows(region, layout, geometry.channels);
          std::array<Row, chunk_pixels> pixels;
          std::array<Term, chunk_pixels> terms;
          for (int64_t done = 0; done < count && !rows.empty(); done += chunk_pixels) {
            const int64_t size = std::min(chunk_pixels, count - done);
            region.list_rows(first + done, size, geometry.channels, pixels.data());
            for (int32_t pixel = 0; pixel < size; ++pixel)
              terms[pixel] = {static_cast<int32_t>(pixels[pixel].left), pixel};
            kernels.pack_rows(gradients, geometry.filters, pixels.data(), size, columns, packed);
            kernels.multiply({data + (group * layout.channels),
                              rows.data(),
                              std::ssize(rows),
                              packed,
                              width,
                              {terms.data(), size},
                              {sums, width, nullptr, sums, width}});
          }
        });
      });
}

}  // namespace mx
