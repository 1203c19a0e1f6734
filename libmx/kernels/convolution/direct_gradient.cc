#include <span>

#include "methods.h"
#include "mx/common/parallel.h"
#include "mx/kernels/gemm.h"
#include "mx/resource/scratch.h"
#include "regions.h"
#include "weight_sums.h"

// The rows and terms of the convolution change places: each (tap, channel) is a sum over pixels.

namespace mx {
namespace {

constexpr int64_t chunk_pixels = 192;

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
    const int threads = direct::count_threads(pixels, layout_.elements());
    layout_.panel =
        columns_per_task(layout_, pixels >= chunk_pixels * threads, threads, most_columns(pixels));
    const auto add = [&](int64_t group, int64_t panel, int64_t begin, int64_t end, float* sums) {
      regions.for_each_part(begin, end, [&](size_t region, int64_t first, int64_t count) {
        add_pixels(regions.all()[region], first, count, group, panel, sums);
      });
    };
    sum_weight_gradient(layout_, pixels, threads, weight, add);
  }

 private:
  /// Some pixels, with their gradients and the sums for one task's columns.
  struct Chunk {
    const float* data;
    std::span<const Row> pixels;
    const float* gradients;  ///< Packed.
    int64_t columns;
    Destination sums;
    std::span<const float> ahead;  ///< What is left to fetch.
    int64_t ahead_per_row;
  };

  // A task's packed gradients stay in the cache. Its sums may leave it only if many pixels repay that.
  int64_t most_columns(int64_t pixels) const {
    const int64_t cache = core_cache_bytes() / int64_t{sizeof(float)};
    const int64_t most_sums = std::max(cache, pixels * 2048);
    return std::min(cache / 2 / chunk_pixels, most_sums / (layout_.channels * layout_.taps));
  }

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
    if (region.taps.empty()) return;
    const int64_t columns = layout_.columns_of(panel);
    const int64_t width = whole_vectors(columns);
    // In place, each pixel is another stream, and pixels a power of two apart evict each other.
    const bool packs_data = layout_.channels >= left_panel && columns > 2 * kernels_.lanes;
    const std::vector<Row> rows = weight_rows(region);
    const float* const gradients = output_ + (group * layout_.columns) + (panel * layout_.panel);
    float* const packed = thread_workspace(chunk_pixels * (width + most_band_rows));
    std::array<Row, chunk_pixels> pixels;
    const int64_t chunks = ceil_div(count, chunk_pixels);
    for (int64_t index = 0; index < chunks; ++index) {
      const int64_t begin = count * index / chunks;
      const int64_t size = (count * (index + 1) / chunks) - begin;
      region.list_rows(first + begin, size, geometry_.channels, pixels.data());
      kernels_.pack_right({gradients, geometry_.filters, size, pixels.data(), &Row::target}, columns, packed);
      const auto listed = std::span(pixels).first(size);
      const std::span<const float> ahead = after(listed, columns);
      Chunk chunk{data_ + (group * layout_.channels),
                  listed,
                  packed,
                  columns,
                  {sums, width, nullptr, sums, width},
                  ahead,
                  std::ssize(ahead) / std::ssize(rows)};
      packs_data ? add_in_bands(rows, chunk, packed + (chunk_pixels * width)) : add_in_place(rows, chunk);
    }
  }

  void add_in_place(std::span<const Row> rows, Chunk& chunk) const {
    std::array<Term, chunk_pixels> terms;
    const int64_t size = std::ssize(chunk.pixels);
    for (int32_t pixel = 0; pixel < size; ++pixel)
      terms[pixel] = {static_cast<int32_t>(chunk.pixels[pixel].left), pixel};
    multiply(chunk.data, rows, {terms.data(), size}, chunk);
  }

  // A band is rows that lie side by side in the data, and may cover several taps.
  void add_in_bands(std::span<const Row> rows, Chunk& chunk, float* band) const {
    const int64_t size = std::ssize(chunk.pixels);
    std::array<Row, most_band_rows> in_band;
    const auto are_apart = [](const Row& a, const Row& b) { return b.left != a.left + 1; };
    while (!rows.empty()) {
      const auto next = rows.first(std::min<size_t>(most_band_rows, rows.size()));
      const int64_t adjacent =
          std::min(std::ranges::adjacent_find(next, are_apart) - next.begin() + 1, std::ssize(next));
      const int64_t count = next_band(adjacent);
      kernels_.pack_left({chunk.data + rows[0].left, 1, size, chunk.pixels.data(), &Row::left}, count, band);
      for (int64_t row = 0; row < count; ++row) in_band[row] = {in_left_panels(row, size), rows[row].target};
      multiply(band, std::span(in_band).first(count), Terms::evenly(size, left_panel), chunk);
      rows = rows.subspan(count);
    }
  }

  void multiply(const float* left, std::span<const Row> rows, const Terms& terms, Chunk& chunk) const {
    for (int64_t column = 0; column < chunk.columns; column += kernels_.panel) {
      const int64_t taken = std::min(kernels_.panel, chunk.columns - column);
      const int64_t share = chunk.ahead_per_row * std::ssize(rows) * taken / chunk.columns;
      kernels_.multiply({left, rows.data(), std::ssize(rows), chunk.gradients + (column * terms.count),
                         whole_vectors(taken), terms, chunk.sums.from(0, column), chunk.ahead.data(), share});
      chunk.ahead = chunk.ahead.subspan(share);
    }
  }

  const VectorKernels& kernels_ = vector_kernels();
  const ConvolutionGeometry& geometry_;
  WeightLayout layout_;
  const float* data_;
  const float* output_;
};

/// How many groups fit in one cache line of the data and of the output.
int64_t groups_in_line(const ConvolutionGeometry& geometry) {
  int64_t count =
      std::max<int64_t>(1, left_panel * geometry.groups / std::max(geometry.channels, geometry.filters));
  while (geometry.groups % count != 0) --count;
  return count;
}

// Narrow groups would leave most of each vector and cache line unused. It is quicker to take several as one
// group, and to drop the products that cross them.
void run_on_joined_groups(const ConvolutionGeometry& geometry, int64_t joined, const float* data,
                          const float* output, float* weight) {
  ConvolutionGeometry wider = geometry;
  wider.groups /= joined;
  const int64_t length = geometry.channels / geometry.groups * geometry.window.taps();
  const Scratch<float> crossed(geometry.filters * joined * length);
  DirectGradient(wider, data, output).run(crossed.data());
  for (int64_t filter = 0; filter < geometry.filters; ++filter) {
    const int64_t place = filter / (geometry.filters / geometry.groups) % joined;
    std::copy_n(&crossed[((filter * joined) + place) * length], length, weight + (filter * length));
  }
}

}  // namespace

void direct::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                float* weight) {
  if (const int64_t joined = groups_in_line(geometry); joined > 1)
    return run_on_joined_groups(geometry, joined, data, output, weight);
  // GEMM needs no sums apart from the result, which counts unless the pixels are many.
  const int64_t pixels = geometry.window.input_pixels();
  if (!is_plain_product(geometry) || pixels > 8 * std::max(geometry.channels, geometry.filters))
    return DirectGradient(geometry, data, output).run(weight);
  gemm({geometry.filters, geometry.channels, pixels}, {output, geometry.filters, true},
       {data, geometry.channels}, {weight, geometry.channels});
}

}  // namespace mx
