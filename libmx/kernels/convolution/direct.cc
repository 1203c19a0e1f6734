#include <numeric>

#include "methods.h"
#include "mx/common/parallel.h"
#include "packing.h"
#include "regions.h"

namespace mx {
namespace {

constexpr int64_t most_band_pixels = 256;

/// A task is a band of pixels and a panel of columns.
class DirectRun {
 public:
  DirectRun(const PackedConvolution& convolution, const TermTables& tables, const float* source,
            int64_t source_stride, const float* packed, const Destination& to, ProductKernel multiply)
      : layout_(convolution),
        tables_(tables),
        source_(source),
        source_stride_(source_stride),
        packed_(packed),
        packed_end_(packed + layout_.elements()),
        to_(to),
        multiply_(multiply) {}

  void run() const {
    const int64_t pixels = tables_.regions.pixels();
    const int64_t panels = layout_.groups * layout_.panels();
    const int threads = direct::count_threads(pixels, layout_.elements());
    const bool shares_weights = direct::shares_weights(pixels, panels, threads);
    int64_t bands = direct::count_bands(pixels, most_band_pixels, panels, threads);
    // A few tasks each let a quick thread help a slow one.
    while (!shares_weights && threads > 1 && bands * panels < 4 * int64_t{threads} && pixels / bands >= 96)
      bands *= 2;
    const bool weights_stay_cached = layout_.elements() * int64_t{sizeof(float)} < core_cache_bytes() / 2;
    SmallVector<int64_t, 16> listed_bands(threads, -1);
    parallel_tasks(bands * panels, threads, [&](int64_t task, int member) {
      const int64_t band = shares_weights ? task % bands : task / panels;
      const int64_t panel = shares_weights ? task / bands : task % panels;
      const bool looks_ahead = !weights_stay_cached || shares_weights || band % ceil_div(bands, threads) == 0;
      const int64_t begin = pixels * band / bands;
      const int64_t end = pixels * (band + 1) / bands;
      Row* const rows =
          reinterpret_cast<Row*>(thread_workspace(most_band_pixels * sizeof(Row) / sizeof(float)));
      if (std::exchange(listed_bands[member], band) != band)
        tables_.regions.list_rows(begin, end, source_stride_, rows);
      run_task(begin, end, rows, panel / layout_.panels(), panel % layout_.panels(), shares_weights,
               looks_ahead);
    });
  }

 private:
  void run_task(int64_t begin, int64_t end, const Row* rows, int64_t group, int64_t panel,
                bool shares_weights, bool looks_ahead) const {
    const Regions& regions = tables_.regions;
    const int64_t columns = layout_.columns_of(panel);
    const int64_t per_channel = layout_.taps * whole_vectors(columns);
    const Destination to = to_.from(0, (group * layout_.columns) + (panel * layout_.panel));
    // Later panels find the band in the cache, unless it is too large or they start a thread's share.
    const bool is_source_cold =
        panel == 0 || shares_weights ||
        (end - begin) * layout_.channels * layout_.taps * int64_t{sizeof(float)} > core_cache_bytes() / 2;
    const float* weights = packed_ + layout_.offset_of(group, panel);
    for (int64_t channel = 0; channel < layout_.channels; channel += tables_.chunk_channels) {
      const bool is_last = channel + tables_.chunk_channels >= layout_.channels;
      const float* const next_weights =
          weights + (std::min(tables_.chunk_channels, layout_.channels - channel) * per_channel);
      // The next chunk arrives while this one is used; each region fetches its share.
      const int64_t ahead =
          looks_ahead ? std::min(tables_.chunk_channels * per_channel, packed_end_ - next_weights) : 0;
      int64_t done = 0;
      regions.for_each_part(begin, end, [&](size_t region, int64_t /*first*/, int64_t count) {
        const TermList& list = (is_last ? tables_.of_last_chunk : tables_.of_chunk)[region];
        const Terms terms =
            list.consecutive > 0 && !is_source_cold ? Terms::evenly(list.consecutive) : list.view();
        multiply_({source_ + (group * layout_.channels) + channel, &rows[done], count, weights, columns,
                   terms, to.for_part(channel == 0, is_last), next_weights + (ahead * done / (end - begin)),
                   ahead * count / (end - begin), is_source_cold});
        done += count;
      });
      weights = next_weights;
    }
  }

  WeightLayout layout_;
  const TermTables& tables_;
  const float* source_;
  int64_t source_stride_;
  const float* packed_;
  const float* packed_end_;
  Destination to_;
  ProductKernel multiply_;
};

}  // namespace

// Loading a weight takes as long as multiplying it with a few pixels.
int direct::count_threads(int64_t pixels, int64_t weights) {
  const double products = static_cast<double>(pixels + 4) * static_cast<double>(weights);
  return threads_for(products / static_cast<double>(2 * vector_kernels().lanes));
}

// Threads that share out pixels find their source in their own cache, but each reads all the weights.
bool direct::shares_weights(int64_t pixels, int64_t parts, int threads) {
  return pixels < 64 * int64_t{threads} && parts > 1;
}

// Unless there are many parts, the tasks come to a multiple of the threads.
int64_t direct::count_bands(int64_t pixels, int64_t most_pixels, int64_t parts, int threads) {
  int64_t multiple = threads;
  if (shares_weights(pixels, parts, threads))
    multiple = parts >= 4 * int64_t{threads} ? 1 : threads / std::gcd(parts, threads);
  return std::min(pixels, ceil_div(ceil_div(pixels, most_pixels), multiple) * multiple);
}

void direct::run(const PackedConvolution& convolution, const TermTables& tables, const float* source,
                 int64_t source_stride, const float* packed, const Destination& to, ProductKernel multiply) {
  DirectRun(convolution, tables, source, source_stride, packed, to, multiply).run();
}

}  // namespace mx
