#include <span>

#include "methods.h"
#include "mx/common/parallel.h"
#include "mx/kernels/gemm.h"
#include "regions.h"
#include "weight_sums.h"

// The rows and terms of the convolution change places: each (tap, channel) is a sum over pixels.

namespace mx {
namespace {

constexpr int64_t chunk_pixels = 192;
// Pixels with so many channels evict each other from the cache, unless they are copied as GEMM does.
constexpr int64_t crowding_channels = 512;

bool is_plain_product(const ConvolutionGeometry& geometry) {
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
  };
  return geometry.groups == 1 && std::ranges::all_of(geometry.window.axes, is_pointwise);
}

class DirectGradient {
 public:
  DirectGradient(const ConvolutionGeometry& geometry, const float* data, const float* output)
      : geometry_(geometry), layout_({geometry}), data_(data), output_(output) {}

  void run(float* weight) {
    const auto tables = TermTables::of({geometry_}, geometry_.channels);
    const Regions& regions = tables->regions;
    const int64_t pixels = regions.pixels();
    const int threads =
        threads_for(static_cast<double>(pixels) * static_cast<double>(layout_.elements()) / 32);
    // Each task reads the pixels again, so it takes as many panels as have room for their sums in the cache.
    const int64_t panel_bytes = layout_.channels * layout_.taps * layout_.panel * int64_t{sizeof(float)};
    if (pixels >= chunk_pixels * threads)
      layout_.panel *= std::max<int64_t>(1, core_cache_bytes() / 4 / panel_bytes);
    const auto add = [&](int64_t group, int64_t panel, int64_t begin, int64_t end, float* sums) {
      regions.for_each_part(begin, end, [&](size_t region, int64_t first, int64_t count) {
        add_pixels(regions.all()[region], first, count, group, panel, sums);
      });
    };
    sum_weight_gradient(layout_, pixels, threads, weight, add);
  }

 private:
  std::vector<Row> weight_rows(const Region& region) const {
    std::vector<Row> rows;
    rows.reserve(region.taps.size() * layout_.channels);
    for (const Region::Tap& tap : region.taps) {
      for (int64_t channel = 0; channel < layout_.channels; ++channel)
        rows.push_back({(tap.offset * geometry_.channels) + channel, (channel * layout_.taps) + tap.index});
    }
    return rows;
  }

  // The part of the larger operand that the next chunk will read, if a task reads it without gaps.
  std::span<const float> after(std::span<const Row> chunk, int64_t columns) const {
    if (layout_.groups > 1) return {};
    const Row& last = chunk.back();
    const auto next = [&](const float* all, int64_t count, int64_t from_first, int64_t from_last) {
      return std::span(all + from_last, std::min(from_last - from_first, count - from_last));
    };
    if (columns > layout_.channels && columns == geometry_.filters) {
      return next(output_, geometry_.window.output_pixels() * columns, chunk[0].target * columns,
                  last.target * columns);
    }
    return next(data_, geometry_.window.input_pixels() * layout_.channels, chunk[0].left, last.left);
  }

  void add_pixels(const Region& region, int64_t first, int64_t count, int64_t group, int64_t panel,
                  float* sums) const {
    const std::vector<Row> rows = weight_rows(region);
    const int64_t columns = layout_.columns_of(panel);
    const int64_t width = whole_vectors(columns);
    const float* const gradients = output_ + (group * layout_.columns) + (panel * layout_.panel);
    float* const packed = thread_workspace(chunk_pixels * kernels_.panel);
    std::array<Row, chunk_pixels> pixels;
    std::array<Term, chunk_pixels> terms;
    for (int64_t done = 0; done < count && !rows.empty(); done += chunk_pixels) {
      const int64_t size = std::min(chunk_pixels, count - done);
      region.list_rows(first + done, size, geometry_.channels, pixels.data());
      for (int32_t pixel = 0; pixel < size; ++pixel)
        terms[pixel] = {static_cast<int32_t>(pixels[pixel].left), pixel};
      const std::span<const float> ahead = after(std::span(pixels).first(size), columns);
      for (int64_t column = 0; column < columns; column += kernels_.panel) {
        const int64_t taken = std::min(kernels_.panel, columns - column);
        kernels_.pack_rows(gradients + column, geometry_.filters, pixels.data(), size, taken, packed);
        kernels_.multiply({data_ + (group * layout_.channels),
                           rows.data(),
                           std::ssize(rows),
                           packed,
                           whole_vectors(taken),
                           {terms.data(), size},
                           {sums + column, width, nullptr, sums + column, width},
                           ahead.data() + (std::ssize(ahead) * column / columns),
                           std::ssize(ahead) * taken / columns});
      }
    }
  }

  const VectorKernels& kernels_ = vector_kernels();
  const ConvolutionGeometry& geometry_;
  WeightLayout layout_;
  const float* data_;
  const float* output_;
};

}  // namespace

void direct::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                float* weight) {
  if (geometry.channels < crowding_channels || !is_plain_product(geometry))
    return DirectGradient(geometry, data, output).run(weight);
  gemm({geometry.filters, geometry.channels, geometry.window.input_pixels()},
       {output, geometry.filters, true}, {data, geometry.channels}, {weight, geometry.channels});
}

}  // namespace mx
