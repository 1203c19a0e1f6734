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
    words = round_up(ceil_div(taps * channels, kernels.word_terms), 2);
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
  const int word_shift = word_terms == 4 ? 2 : 1;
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

// By the instructions for one word of a row, as a sample of the source has them.
ShortSums cheapest_sums(const DirectLayout& layout, const CodedBytes& source, int64_t bytes) {
  const IntegerKernels& kernels = layout.kernels;
  if (kernels.take_excess == nullptr) return {};
  const auto vectors = static_cast<float>(layout.columns) / static_cast<float>(kernels.lanes);
  ShortSums best;
  float least = (5.5F * vectors) + 2;
  for (const int depth : {2, 1}) {
    const float without_excess = ((depth == 2 ? 3.25F : 3.85F) * vectors) + 1.5F;
    if (without_excess >= least) continue;
    // With this room under the zero point, a bell of values leaves it as seldom below as above.
    const int room = depth == 2 ? 44 : 76;
    const ShortSums sums{depth, static_cast<uint8_t>(std::max(0, source.coding.zero - room))};
    const float share = kernels.share_with_excess(source.data, bytes, source.coding.flip, sums);
    const float cost = without_excess + (share * ((4 * vectors) + 60));
    if (cost < least) std::tie(least, best) = std::pair(cost, sums);
  }
  return best;
}

class DirectProduct : DirectLayout {
 public:
  DirectProduct(const IntegerConvolution& convolution, const IntegerWork& work)
      : DirectLayout(convolution),
        work_(work),
        pixels_(convolution.geometry.window.output_pixels()),
        runs_(convolution.geometry.window, work.source.data, work.stride, convolution.geometry.channels,
              work.source.coding.zero_point()),
        short_sums_(cheapest_sums(
            *this, work.source, ((convolution.geometry.window.input_pixels() - 1) * work.stride) + channels)),
        store_(kernels, work.to, convolution.geometry.filters,
               work.source.coding.zero - short_sums_.offset - (kernels.has_signed_left ? 128 : 0),
               work.weight_sums),
        has_weight_zeros_(
            std::any_of(work.packed, work.packed + zero_words, [](int32_t zero) { return zero != 0; })) {}

  void run() {
    const int64_t chunks = ceil_div(filters, task_columns);
    const double products = static_cast<double>(pixels_ * groups * columns) * static_cast<double>(words + 8);
    const int threads = threads_for(products / 8);
    const int64_t most_rows = std::clamp<int64_t>(core_cache_bytes() / 2 / (4 * words + 1), 12, 72);
    int64_t blocks = ceil_div(pixels_, most_rows);
    // Threads that share rows would each stage them, and the next layer would find half its input in another
    // core's cache. Only large weights are worth that.
    const bool has_enough_rows =
        pixels_ >= 24 * int64_t{threads} && (blocks > 1 || bytes() <= core_cache_bytes());
    if (has_enough_rows || chunks * groups < threads) blocks = std::min(round_up(blocks, threads), pixels_);
    rows_ = ceil_div(pixels_, blocks);
    if (blocks > 8 * int64_t{threads}) rows_ = round_up(rows_, 12);  // whole tiles
    for_each_staged(
        ceil_div(pixels_, rows_) * groups, chunks, threads, Workspace::words_for(*this),
        [&](int64_t block, int32_t* memory) { stage(block, {*this, memory}); },
        [&](int64_t block, int64_t chunk, int32_t* memory) {
          multiply(block, chunk * task_columns, {*this, memory});
        });
  }

 private:
  struct Workspace {
    // A kernel may touch a vector past the end of each part.
    static int64_t left_words(const DirectProduct& p) {
      return round_up(p.rows_ * p.words, 16) + store_margin;
    }
    static int64_t words_for(const DirectProduct& p) {
      const int64_t more = p.short_sums_.depth > 0 ? 4 * int64_t{sizeof(Excess) / 4}
                           : p.splits_words()      ? 2
                                                   : 0;
      return (p.rows_ * (task_columns + p.kernels.lanes)) + ((1 + more) * left_words(p));
    }

    Workspace(const DirectProduct& p, int32_t* memory)
        : sums(memory),
          row_sums(sums + (p.rows_ * task_columns)),
          left(row_sums + (p.rows_ * p.kernels.lanes)),
          pairs(left + left_words(p)),
          excess(reinterpret_cast<Excess*>(pairs)),
          excess_count(pairs[-1]) {}

    int32_t* sums;
    int32_t* row_sums;
    int32_t* left;
    int32_t* pairs;  ///< A product has either these or an excess.
    Excess* excess;
    int32_t& excess_count;
  };

  bool splits_words() const { return short_sums_.depth == 0 && kernels.split_words != nullptr; }
  int64_t first_pixel(int64_t block) const { return block / groups * rows_; }
  int64_t rows_in(int64_t block) const { return std::min(rows_, pixels_ - first_pixel(block)); }
  const char* panel(int64_t group, int64_t column) const {
    return reinterpret_cast<const char*>(work_.packed) + panel_offset(group, column);
  }

  void stage(int64_t block, const Workspace& space) const {
    const int64_t begin = first_pixel(block);
    const int64_t rows = rows_in(block);
    const int64_t first_channel = block % groups * channels;
    const uint8_t flip = work_.source.coding.flip ^ (kernels.has_signed_left ? 0x80 : 0);
    // What follows a row's terms meets weights of zero, but must not count as an excess.
    for (int64_t row = 1; row <= rows && taps * channels < words * kernels.word_terms; ++row)
      std::fill_n(space.left + (row * words) - 2, 2, static_cast<int32_t>(short_sums_.offset * 0x01010101U));
    runs_.for_each(begin, begin + rows, [&](int64_t pixel, int64_t count, const TapBytes* sources) {
      int32_t* const to = space.left + ((pixel - begin) * words);
      if (taps == 1 && sources->step == channels && channels == words * kernels.word_terms)
        return kernels.stage(*sources, 1, count * channels, flip, to, 0, 0);
      for (int64_t tap = 0, next = 1; tap < taps && channels > 0; tap = next++) {
        const TapBytes& source = sources[tap];
        // Neighbours in a row of the window are mostly neighbours in memory.
        while (next < taps && source.step != 0 && sources[next].step != 0 &&
               sources[next].first == sources[next - 1].first + channels)
          ++next;
        kernels.stage({source.first + first_channel, source.step}, count, (next - tap) * channels, flip, to,
                      words, tap * channels);
      }
    });
    space.excess_count = static_cast<int32_t>(
        short_sums_.depth > 0 ? kernels.take_excess(space.left, rows, words, short_sums_, space.excess) : 0);
    if (splits_words()) kernels.split_words(space.left, rows * words, space.pairs);
    if (has_weight_zeros_)
      multiply_panels(space, rows, panel(groups, 0), kernels.lanes, space.row_sums, kernels.lanes);
  }

  void multiply_panels(const Workspace& space, int64_t rows, const char* right, int64_t count, int32_t* sums,
                       int64_t stride) const {
    const int64_t column_bytes = words * kernels.word_terms;
    const int64_t used_words = short_sums_.depth == 2 ? words : ceil_div(taps * channels, kernels.word_terms);
    const auto [left, left_stride] =
        splits_words() ? std::pair(space.pairs, 2 * words) : std::pair(space.left, words);
    for (int64_t column = 0; column < count; column += kernels.panel) {
      const int64_t width = std::min(kernels.panel, count - column);
      kernels.multiply({left, left_stride, rows, right + (column * column_bytes), width, used_words,
                        sums + column, stride, right + ((column + width) * column_bytes), short_sums_.depth});
    }
    if (space.excess_count > 0)
      kernels.add_excess({space.left, words, rows, right, count, words, sums, stride}, space.excess,
                         space.excess_count);
  }

  void multiply(int64_t block, int64_t first_column, const Workspace& space) const {
    const int64_t group = block % groups;
    const int64_t rows = rows_in(block);
    const int64_t count = std::min(task_columns, filters - first_column);
    multiply_panels(space, rows, panel(group, first_column), round_up(count, kernels.lanes), space.sums,
                    task_columns);
    const int64_t first_filter = (group * filters) + first_column;
    if (has_weight_zeros_) {
      vectorized([=, zeros = work_.packed + first_filter, lanes = kernels.lanes] {
        for (int64_t row = 0; row < rows; ++row) {
          const int32_t total = space.row_sums[row * lanes];
#pragma omp simd
          for (int64_t column = 0; column < count; ++column)
            space.sums[(row * task_columns) + column] -= total * zeros[column];
        }
      });
    }
    store_({space.sums, task_columns, first_pixel(block), rows, first_filter, count});
  }

  const IntegerWork& work_;
  int64_t pixels_;
  Runs runs_;
  ShortSums short_sums_;
  SumStore store_;
  bool has_weight_zeros_;
  int64_t rows_ = 0;  // of a block
};

}  // namespace

const IntegerMethodTable integer_direct = {
    [](const IntegerConvolution& convolution) { return ceil_div(DirectLayout(convolution).bytes(), 4); },
    pack_direct,
    [](const IntegerConvolution& convolution, const IntegerWork& work) {
      DirectProduct(convolution, work).run();
    }};

}  // namespace mx
