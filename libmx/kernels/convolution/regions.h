#pragma once

#include <memory>
#include <vector>

#include "mx/kernels/convolution.h"
#include "vector_kernels.h"

namespace mx {

/// A box of target pixels whose windows meet the source in the same taps. Cutting the target into these
/// leaves no padding to copy or to multiply, and turns the adjoint of a strided convolution into plain ones.
struct Region {
  struct Tap {
    int64_t index;
    int64_t offset;  ///< In pixels, from the first tap.
  };

  /// Pixel numbers as a function of the image and the position on each axis.
  struct Pixels {
    int64_t first;
    std::array<int64_t, 4> steps;
  };

  std::array<int64_t, 4> counts;
  Pixels source;
  Pixels target;
  std::vector<Tap> taps;

  int64_t size() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
  /// How many of its pixels lie before that one of the target.
  int64_t count_before(int64_t target_pixel) const;
  /// Describes its pixels [first, first + count).
  void list_rows(int64_t first, int64_t count, int64_t source_stride, Row* rows) const;
};

/// All regions of a convolution. Their pixels are numbered through, one region after another.
class Regions {
 public:
  Regions(const ConvolutionGeometry& geometry, bool is_transposed);

  /// Whether there is something to compute, with tables of a sensible size and offsets that fit in 32 bits.
  static bool are_modest(const ConvolutionGeometry& geometry, bool is_transposed);

  const std::vector<Region>& all() const { return regions_; }
  int64_t pixels() const { return starts_.back(); }

  /// Describes the pixels [begin, end).
  void list_rows(int64_t begin, int64_t end, int64_t source_stride, Row* rows) const;

  /// Calls `visit(region index, first, count)` for each region that has some of the pixels [begin, end).
  template <class Visitor>
  void for_each_part(int64_t begin, int64_t end, const Visitor& visit) const {
    size_t index = std::ranges::upper_bound(starts_, begin) - starts_.begin() - 1;
    for (; begin < end; begin = starts_[++index])
      visit(index, begin - starts_[index], std::min(end, starts_[index + 1]) - begin);
  }

 private:
  std::vector<Region> regions_;
  std::vector<int64_t> starts_ = {0};
};

/// The storage behind Terms.
struct TermList {
  Terms view() const { return {terms.data(), std::ssize(terms), runs}; }

  std::vector<Term> terms;
  int64_t runs = 0;
  int64_t consecutive = 0;  ///< The number of steps, if all follow each other from zero on in both operands.
};

/// The regions of a convolution, and the terms of each for a chunk of the source's channels.
struct TermTables {
  TermTables(const PackedConvolution& convolution, int64_t source_stride);

  /// From a cache.
  static std::shared_ptr<const TermTables> of(const PackedConvolution& convolution, int64_t source_stride);

  size_t bytes() const;

  Regions regions;
  int64_t chunk_channels = 1;
  std::vector<TermList> of_chunk;       ///< By region.
  std::vector<TermList> of_last_chunk;  ///< It may have fewer channels.
};

}  // namespace mx
