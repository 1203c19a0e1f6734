#include "integer_methods.h"
#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"
#include "runs.h"
#include "store.h"

// The windows of a block of pixels are staged as rows, and multiplied with panels of the weight.

namespace mx {
namespace {

/// Small groups are merged into one with zeros between them, until their filters fill a panel.
struct DirectLayout {
  explicit DirectLayout(const IntegerConvolution& convolution) : kernels(*convolution.kernels) {
    const ConvolutionGeometry& geometry = convolution.geometry;
    const int64_t own_filters = std::max<int64_t>(geometry.filters / geometry.groups, 1);
    merged = std::clamp<int64_t>(kernels.panel / own_filters, 1, geometry.groups);
    while (geometry.groups % merged != 0) --merged;
    groups = geometry.groups / merged;
    channels = geometry.channels / groups;
    filters = geometry.filters / groups;
    taps = geometry.window.taps();
    words = ceil_div(taps * channels, kernels.word_terms);
    columns = round_up(filters, kernels.lanes);
    zero_words = round_up(geometry.filters, 16);
  }

  // After the weights' zero points come the panels of each group, and a vector of ones, which sums a row.
  int64_t panel_offset(int64_t group, int64_t column) const {
    return (4 * zero_words) + (((group * columns) + column) * words * kernels.word_terms);
  }
  int64_t bytes() const { return panel_offset(groups, kernels.lanes); }
  int64_t panel_width(int64_t column) const { return std::min(kernels.panel, columns - column); }

  const IntegerKernels& kernels;
  int64_t merged;
  int64_t groups;
  int64_t channels;
  int64_t filters;
  int64_t taps;
  int64_t words;
  int64_t columns;
  int64_t zero_words;
};

void pack_direct(const IntegerConvolution& convolution, const GivenWeight& weight, int32_t* packed) {
  const DirectLayout layout(convolution);
  const int64_t word_terms = layout.kernels.word_terms;
  const int64_t word_shift = word_terms / 2;
  const auto put = [&](int64_t group, int64_t column, int64_t width) {
    const int64_t place = column % layout.kernels.panel;
    uint8_t* const first = reinterpret_cast<uint8_t*>(packed) + layout.panel_offset(group, column - place) +
                           (place * word_terms);
    return [=](int64_t term, uint8_t byte) {
      first[((term >> word_shift) * width * word_terms) + (term & (word_terms - 1))] = byte;
    };
  };
  const int64_t own_channels = layout.channels / layout.merged;
  parallel_each(convolution.geometry.filters, weight.length, [&](int64_t filter) {
    const int64_t column = filter % layout.filters;
    const auto put_term =
        put(filter / layout.filters, column, layout.panel_width(column - (column % layout.kernels.panel)));
    const ByteCoding coding = weight.coding(filter);
    packed[filter] = coding.zero - 128;
    const int64_t terms = layout.taps * layout.channels;
    for (int64_t term = 0; term < terms && layout.merged > 1; ++term) put_term(term, coding.zero ^ 0x80);
    const int64_t first_channel = column / (layout.filters / layout.merged) * own_channels;
    const uint8_t* const bytes = weight.data + (filter * weight.length);
    for (int64_t tap = 0, taps = layout.taps; tap < taps; ++tap) {
      const int64_t first_term = (tap * layout.channels) + first_channel;
      for (int64_t channel = 0; channel < own_channels; ++channel)
        put_term(first_term + channel, bytes[(channel * taps) + tap] ^ coding.flip ^ 0x80);
    }
  });
  const auto put_one = put(layout.groups, 0, layout.kernels.lanes);
  for (int64_t term = 0; term < layout.taps * layout.channels; ++term) put_one(term, 1);
}

class DirectProduct : DirectLayout {
 public:
  DirectProduct(const IntegerConvolution& convolution, const IntegerWork& work)
      : DirectLayout(convolution),
        work_(work),
        pixels_(convolution.geometry.window.output_pixels()),
        runs_(convolution.geometry.window, work.source.data, work.stride, convolution.geometry.channels,
              work.source.coding.zero_point()),
        store_(kernels, work.to, convolution.geometry.filters,
               work.source.coding.zero - (kernels.has_signed_left ? 128 : 0), work.weight_sums),
        has_weight_zeros_(
            std::any_of(work.packed, work.packed + zero_words, [](int32_t zero) { return zero != 0; })) {}

  void run() {
    const int64_t chunks = ceil_div(filters, task_columns);
    const double products = static_cast<double>(pixels_ * groups * columns) * static_cast<double>(words + 8);
    const int threads = threads_for(products / 8);
    // Rows that lie a power of two apart would evict each other.
    left_stride_ = round_up(words, 16) | 16;
    const int64_t most_rows = std::clamp<int64_t>(core_cache_bytes() / 2 / (4 * left_stride_), 6, 72);
    blocks_ = ceil_div(pixels_, most_rows);
    if (chunks * groups < threads) blocks_ = std::min(round_up(blocks_, threads), pixels_);
    rows_ = ceil_div(pixels_, blocks_);
    if (blocks_ > 8) rows_ = round_up(rows_, 6);
    blocks_ = ceil_div(pixels_, rows_);
    const int64_t room = (rows_ * (left_stride_ + kernels.lanes + task_columns)) + store_margin;
    for_each_staged(
        blocks_ * groups, chunks, threads, room,
        [&](int64_t block, int32_t* memory) { stage(block, memory); },
        [&](int64_t block, int64_t chunk, int32_t* memory) {
          multiply(block, chunk * task_columns, memory);
        });
  }

 private:
  int64_t first_pixel(int64_t block) const { return block / groups * rows_; }
  int64_t rows_in(int64_t block) const { return std::min(rows_, pixels_ - first_pixel(block)); }
  int32_t* row_sums(int32_t* memory) const { return memory + (rows_ * left_stride_); }
  const char* panel(int64_t group, int64_t column) const {
    return reinterpret_cast<const char*>(work_.packed) + panel_offset(group, column);
  }

  void stage(int64_t block, int32_t* memory) const {
    const int64_t begin = first_pixel(block);
    const int64_t first_channel = block % groups * channels;
    const uint8_t flip = work_.source.coding.flip ^ (kernels.has_signed_left ? 0x80 : 0);
    runs_.for_each(begin, begin + rows_in(block), [&](int64_t pixel, int64_t count, const Tap* sources) {
      for (int64_t tap = 0, next = 1; tap < taps && channels > 0; tap = next++) {
        const Tap& source = sources[tap];
        // Neighbours in a row of the window are mostly neighbours in memory.
        while (next < taps && source.step != 0 && sources[next].step != 0 &&
               sources[next].first == sources[next - 1].first + channels)
          ++next;
        kernels.stage({source.first + first_channel, source.step}, count, (next - tap) * channels, flip,
                      memory + ((pixel - begin) * left_stride_), left_stride_, tap * channels);
      }
    });
    if (!has_weight_zeros_) return;
    kernels.multiply({memory, left_stride_, rows_in(block), panel(groups, 0), kernels.lanes, words,
                      row_sums(memory), kernels.lanes, panel(block % groups, 0)});
  }

  void multiply(int64_t block, int64_t first_column, int32_t* memory) const {
    const int64_t group = block % groups;
    const int64_t rows = rows_in(block);
    const int64_t count = std::min(task_columns, filters - first_column);
    int32_t* const sums = row_sums(memory) + (rows_ * kernels.lanes);
    for (int64_t column = first_column; column < first_column + count; column += kernels.panel) {
      const int64_t width = panel_width(column);
      kernels.multiply({memory, left_stride_, rows, panel(group, column), width, words,
                        sums + (column - first_column), task_columns, panel(group, column + width)});
    }
    const int64_t first_filter = (group * filters) + first_column;
    if (has_weight_zeros_) {
      vectorized([=, zeros = work_.packed + first_filter, totals = row_sums(memory), lanes = kernels.lanes] {
        for (int64_t row = 0; row < rows; ++row) {
          const int32_t total = totals[row * lanes];
#pragma omp simd
          for (int64_t column = 0; column < count; ++column)
            sums[(row * task_columns) + column] -= total * zeros[column];
        }
      });
    }
    store_({sums, task_columns, first_pixel(block), rows, first_filter, count});
  }

  const IntegerWork& work_;
  int64_t pixels_;
  Runs runs_;
  SumStore store_;
  bool has_weight_zeros_;
  int64_t left_stride_ = 0;
  int64_t blocks_ = 0;
  int64_t rows_ = 0;
};

}  // namespace

const IntegerMethodTable integer_direct = {
    [](const IntegerConvolution& convolution) { return ceil_div(DirectLayout(convolution).bytes(), 4); },
    pack_direct,
    [](const IntegerConvolution& convolution, const IntegerWork& work) {
      DirectProduct(convolution, work).run();
    }};

}  // namespace mx
