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
            int64_t source_stride, const float* packed, const Destination& to,
            void (*multiply)(const Product&))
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
    const int threads =
        threads_for(static_cast<double>(pixels) * static_cast<double>(layout_.elements()) / 32);
    // Threads that share out pixels find their source in their own cache, but each reads all the weights.
    const bool shares_weights = pixels < 64 * int64_t{threads} && panels > 1;
    // Unless there are many panels, the tasks come to a multiple of the threads.
    int64_t multiple = threads;
    if (shares_weights) multiple = panels >= 4 * int64_t{threads} ? 1 : threads / std::gcd(panels, threads);
    int64_t bands = std::min(pixels, ceil_div(ceil_div(pixels, most_band_pixels), multiple) * multiple);
    // A few tasks each let a quick thread help a slow one.
    while (!shares_weights && threads > 1 && bands * panels < 4 * int64_t{threads} && pixels / bands >= 96)
      bands *= 2;
    const bool weights_stay_cached = layout_.elements() * int64_t{sizeof(float)} < core_cache_bytes() / 2;
    parallel_tasks(bands * panels, threads, [&](int64_t task, int /*member*/) {
      const int64_t band = shares_weights ? task % bands : task / panels;
      const int64_t panel = shares_weights ? task / bands : task % panels;
      const bool looks_ahead = !weights_stay_cached || shares_weights || band % ceil_div(bands, threads) == 0;
      run_task(pixels * band / bands, pixels * (band + 1) / bands, panel / layout_.panels(),
               panel % layout_.panels(), shares_weights, looks_ahead);
    });
  }

 private:
  void run_task(int64_t begin, int64_t end, int64_t group, int64_t panel, bool shares_weights,
                bool looks_ahead) const {
    const Regions& regions = tables_.regions;
    std::array<Row, most_band_pixels> rows;
    Row* next = rows.data();
    regions.for_each_part(begin, end, [&](size_t region, int64_t first, int64_t count) {
      regions.all()[region].list_rows(first, count, source_stride_, next);
      next += count;
    });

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
        const TermList& terms = (is_last ? tables_.of_last_chunk : tables_.of_chunk)[region];
        multiply_({source_ + (group * layout_.channels) + channel, &rows[done], count, weights, columns,
                   terms.view(), to.for_part(channel == 0, is_last),
                   next_weights + (ahead * done / (end - begin)), ahead * count / (end - begin),
                   is_source_cold});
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
  void (*multiply_)(const Product&);
};

}  // namespace

void direct::run(const PackedConvolution& convolution, const TermTables& tables, const float* source,
                 int64_t source_stride, const float* packed, const Destination& to,
                 void (*multiply)(const Product&)) {
  DirectRun(convolution, tables, source, source_stride, packed, to, multiply).run();
}

}  // namespace mx
