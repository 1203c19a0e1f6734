#include "methods.h"
#include "mx/common/parallel.h"
#include "packing.h"
#include "regions.h"

// After a ReLU, about half of a source's values are zero. This is the direct method without them. It adds
// the other terms in the same order and chunks, so no result depends on which of the two ran.

namespace mx {
namespace {

// Fewer would not repay bringing the weights into the first-level cache.
constexpr int64_t fewest_band_pixels = 20;
constexpr int64_t sample_length = 16;
// A thread holds all terms of a band.
constexpr int64_t most_terms_of_pixel = 8192;

bool has_many_zeros(const float* source, int64_t pixels, int64_t stride, int64_t channels) {
  constexpr int64_t samples = 16;
  int32_t zeros = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    // Steps of about the golden ratio keep the samples from falling into one column of the image.
    const int64_t pixel = pixels * ((sample + 1) * 633 % 1024) / 1024;
    const int64_t channel = channels / sample_length * sample / samples * sample_length;
    const float* const values = source + (pixel * stride) + channel;
#pragma omp simd reduction(+ : zeros)
    for (int64_t index = 0; index < sample_length; ++index) zeros += values[index] == 0 ? 1 : 0;
  }
  return zeros >= samples * sample_length * 3 / 8;
}

/// Each group of panels is multiplied in one go. Zero if the columns make no good groups.
int64_t count_panel_groups(const WeightLayout& layout) {
  const int64_t lanes = vector_kernels().lanes;
  const int64_t vectors = ceil_div(layout.columns, lanes);
  if (has_half_width_units()) return vectors / SparseProduct::fewest_vectors;
  if (vectors <= SparseProduct::fewest_vectors) return 0;
  const int64_t room = layout.panels() * layout.panel / lanes;
  const int64_t groups =
      std::max(ceil_div(room, SparseProduct::most_vectors), room / SparseProduct::best_vectors);
  // The weights that one word of a mask selects from must leave some of the cache to the rest.
  const int64_t widest = std::min(vectors * lanes, ceil_div(layout.panels(), groups) * layout.panel);
  return mask_bits * widest * int64_t{sizeof(float)} <= first_level_cache_bytes() / 8 * 7 ? groups : 0;
}

/// A task is a band of pixels and a few panels of columns.
class SparseRun {
 public:
  SparseRun(const PreparedConvolution& convolution, const float* source, const float* packed,
            const Destination& to)
      : layout_(convolution),
        tables_(*convolution.tables),
        source_(source),
        source_pixels_(convolution.geometry.window.input_pixels()),
        source_stride_(convolution.source_stride),
        packed_(packed),
        to_(to),
        chunks_(ceil_div(layout_.channels, tables_.chunk_channels)),
        chunk_words_(ceil_div(tables_.chunk_channels * layout_.taps, mask_bits)),
        copy_stride_(layout_.taps == 1 ? 0 : in_odd_lines(chunks_ * chunk_words_ * mask_bits)) {}

  bool try_run() const {
    const int64_t pixels = tables_.regions.pixels();
    const int64_t panels = layout_.panels();
    const int threads = direct::count_threads(pixels, layout_.elements());
    const int64_t groups = count_panel_groups(layout_);
    const int64_t pixel_bytes = layout_.channels * layout_.taps * int64_t{sizeof(float)};
    const int64_t band_pixels = std::clamp<int64_t>(core_cache_bytes() / 2 / pixel_bytes, 64, 256);
    const int64_t bands = direct::count_bands(pixels, band_pixels, groups, threads);
    if (pixels < fewest_band_pixels * bands ||
        !has_many_zeros(source_, source_pixels_, source_stride_, layout_.channels))
      return false;
    SmallVector<int64_t, 16> held_bands(threads, -1);
    parallel_tasks(bands * groups, threads, [&](int64_t task, int member) {
      const int64_t index = task / groups;
      const int64_t group = task % groups;
      const Band band =
          band_of(pixels * index / bands, pixels * (index + 1) / bands, ceil_div(pixels, bands));
      if (std::exchange(held_bands[member], index) != index) find_nonzeros(band);
      multiply(band, panels * group / groups, panels * (group + 1) / groups);
    });
    return true;
  }

 private:
  /// Some pixels, and where things lie in a thread's workspace.
  struct Band {
    int64_t begin;
    int64_t count;
    float* sums;
    float* copies;  ///< Of each pixel's window, unless that is one pixel.
    Row* rows;
    Mask* masks;  ///< (chunk, pixel, word)
  };

  Band band_of(int64_t begin, int64_t end, int64_t room) const {
    const int64_t sums = room * SparseProduct::most_vectors * vector_kernels().lanes;
    const int64_t copies = room * copy_stride_;
    const int64_t tables = room * (sizeof(Row) + (chunks_ * chunk_words_ * sizeof(Mask))) / sizeof(float);
    float* const first = thread_workspace(sums + copies + tables);
    auto* const rows = reinterpret_cast<Row*>(first + sums + copies);
    return {begin, end - begin, first, first + sums, rows, reinterpret_cast<Mask*>(rows + room)};
  }

  int64_t words_of(int64_t chunk) const {
    const int64_t rest = layout_.channels - (chunk * tables_.chunk_channels);
    return std::min(chunk_words_, ceil_div(rest * layout_.taps, mask_bits));
  }
  Mask* masks_of(const Band& band, int64_t chunk) const {
    return band.masks + (chunk * band.count * chunk_words_);
  }
  float* copies_of(const Band& band, int64_t chunk) const {
    return band.copies + (chunk * chunk_words_ * mask_bits);
  }

  void find_nonzeros(const Band& band) const {
    std::fill(band.masks, masks_of(band, chunks_), 0);
    tables_.regions.list_rows(band.begin, band.begin + band.count, source_stride_, band.rows);
    int64_t done = 0;
    tables_.regions.for_each_part(
        band.begin, band.begin + band.count, [&](size_t region, int64_t /*first*/, int64_t count) {
          for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
            const TermList& terms = (chunk + 1 == chunks_ ? tables_.of_last_chunk : tables_.of_chunk)[region];
            float* const copies =
                copy_stride_ == 0 ? nullptr : copies_of(band, chunk) + (done * copy_stride_);
            kernels_.find_nonzeros({.left = source_ + (chunk * tables_.chunk_channels),
                                    .rows = band.rows + done,
                                    .row_count = count,
                                    .terms = terms.view(),
                                    .to = {copies, copy_stride_}},
                                   masks_of(band, chunk) + (done * words_of(chunk)), words_of(chunk));
          }
          done += count;
        });
    for (int64_t pixel = 0; copy_stride_ > 0 && pixel < band.count; ++pixel)
      band.rows[pixel].left = pixel * copy_stride_;
  }

  const float* weights_of(int64_t panel, int64_t chunk) const {
    const int64_t terms = chunk * tables_.chunk_channels * layout_.taps;
    return packed_ + layout_.offset_of(0, panel) + (terms * whole_vectors(layout_.columns_of(panel)));
  }

  void multiply(const Band& band, int64_t first_panel, int64_t end_panel) const {
    const int64_t column = first_panel * layout_.panel;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const bool is_last = chunk + 1 == chunks_;
      kernels_.multiply(
          {.left = copy_stride_ == 0 ? source_ + (chunk * tables_.chunk_channels) : copies_of(band, chunk),
           .rows = band.rows,
           .row_count = band.count,
           .masks = masks_of(band, chunk),
           .words = words_of(chunk),
           .right = weights_of(first_panel, chunk),
           .panel_stride = layout_.offset_of(0, 1),
           .right_of_last = weights_of(end_panel - 1, chunk),
           .columns = std::min(layout_.columns, end_panel * layout_.panel) - column,
           .sums = band.sums,
           .to = to_.from(0, column).for_part(chunk == 0, is_last),
           .ahead =
               is_last ? weights_of(end_panel % layout_.panels(), 0) : weights_of(first_panel, chunk + 1)});
    }
  }

  const SparseKernels& kernels_ = vector_kernels().sparse;
  WeightLayout layout_;
  const TermTables& tables_;
  const float* source_;
  int64_t source_pixels_;
  int64_t source_stride_;
  const float* packed_;
  Destination to_;
  int64_t chunks_;
  int64_t chunk_words_;
  int64_t copy_stride_;  ///< Zero if the source is read where it lies.
};

}  // namespace

bool skipping_zeros::suits_weights(const PackedConvolution& convolution) {
  const VectorKernels& kernels = vector_kernels();
  const WeightLayout layout(convolution);
  const int64_t terms = layout.channels * layout.taps;
  return kernels.sparse.multiply != nullptr && !convolution.is_transposed && layout.groups == 1 &&
         (layout.taps == 1 || layout.channels % kernels.lanes == 0) && layout.channels >= sample_length &&
         terms >= 32 && terms <= most_terms_of_pixel && count_panel_groups(layout) > 0;
}

bool skipping_zeros::try_run(const PreparedConvolution& convolution, const float* source, const float* packed,
                             const Destination& to) {
  return SparseRun(convolution, source, packed, to).try_run();
}

}  // namespace mx
