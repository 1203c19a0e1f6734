#pragma once

#include <numeric>
#include <vector>

#include "mx/common/parallel.h"
#include "mx/common/shape.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/vectorize.h"
#include "mx/resource/scratch.h"

namespace mx {

inline AxisSplit rows_of(const Shape& data) { return {data, data.axis(-1)}; }
inline Shape channels_of(const Shape& data) { return {rows_of(data).size}; }

/// Loops over an array whose last axis holds the channels. Few channels would make short loops, so several
/// rows are taken as one line, and values that belong to a channel are repeated to its width.
template <class T>
class ChannelRows {
 public:
  explicit ChannelRows(AxisSplit split)
      : count(split.outer),
        channels(split.size),
        width_(line_width(channels)),
        lines_(channels == 0 ? 0 : ceil_div(count * channels, width_)) {}

  /// `value_of(channel)` for each column of a line.
  template <class Function>
  Scratch<T> by_column(const Function& value_of) const {
    Scratch<T> values(width_);
    for (int64_t channel = 0; channel < channels; ++channel)
      values[channel] = static_cast<T>(value_of(channel));
    for (int64_t column = channels; column < width_; ++column) values[column] = values[column - channels];
    return values;
  }

  /// Calls `visit(index, column)` for each element, side by side. It must capture by value.
  template <class Visitor>
  void for_each(const Visitor& visit) const {
    parallel_for(lines_, width_, [&](int64_t begin, int64_t end) { for_each_in(begin, end, visit); });
  }

  /// The sums for each channel of the two values that `terms(index, column)` gives.
  template <class Terms>
  std::array<std::vector<double>, 2> sums(const Terms& terms) const {
    // Parts do not depend on the number of threads, so neither do the sums.
    const int64_t parts = std::clamp<int64_t>(lines_ / lines_per_block, 1, 32);
    std::vector<double> part_sums(2 * parts * width_);
    parallel_each(parts, lines_ / parts * width_, [&](int64_t part) {
      add_lines(lines_ * part / parts, lines_ * (part + 1) / parts, terms,
                part_sums.data() + (2 * part * width_));
    });
    std::array<std::vector<double>, 2> totals = {std::vector<double>(channels),
                                                 std::vector<double>(channels)};
    for (size_t first = 0; first < part_sums.size(); first += channels) {
      std::vector<double>& total = totals[first / width_ % 2];
      for (int64_t channel = 0; channel < channels; ++channel) total[channel] += part_sums[first + channel];
    }
    return totals;
  }

  const int64_t count;
  const int64_t channels;

 private:
  // After this many, sums move on to double.
  static constexpr int64_t lines_per_block = most_float_terms;

  static int64_t line_width(int64_t channels) {
    if (channels == 0 || channels >= 256) return channels;
    const int64_t whole_vectors = std::lcm(channels, 16);
    return whole_vectors * ceil_div(128, whole_vectors);
  }

  template <class Visitor>
  void for_each_in(int64_t begin, int64_t end, const Visitor& visit) const {
    vectorized_for<T>(
        [visit, width = width_, first = begin * width_, last = std::min(end * width_, count * channels)] {
          for (int64_t start = first; start < last; start += width) {
            const int64_t length = std::min(width, last - start);
#pragma omp simd
            for (int64_t column = 0; column < length; ++column) visit(start + column, column);
          }
        });
  }

  template <class Terms>
  void add_lines(int64_t begin, int64_t end, const Terms& terms, double* totals) const {
    using Term = typename std::invoke_result_t<Terms, int64_t, int64_t>::first_type;
    const Scratch<Term> block(2 * width_);
    for (; begin < end; begin += lines_per_block) {
      std::ranges::fill(block, Term{0});
      for_each_in(
          begin, std::min(end, begin + lines_per_block),
          [terms, firsts = block.data(), seconds = block.data() + width_](int64_t index, int64_t column) {
            const auto [first, second] = terms(index, column);
            firsts[column] += first;
            seconds[column] += second;
          });
      for (int64_t index = 0; index < block.size(); ++index) totals[index] += block[index];
    }
  }

  int64_t width_;
  int64_t lines_;
};

}  // namespace mx
