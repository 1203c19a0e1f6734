#include "mx/kernels/reduce.h"

#include <cmath>
#include <vector>

#include "mx/common/parallel.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/prefetch.h"
#include "mx/kernels/tiling.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

// With fewer groups of lines than this, each is also cut into pieces, so that threads have work.
constexpr int64_t least_reduction_tasks = 32;
constexpr int64_t least_tiles_per_piece = 8;

constexpr auto is_nan = [](auto x) { return x != x; };  // NOLINT(misc-redundant-expression)
constexpr auto added = [](auto a, auto b) { return a + b; };

// NaN wins. Nested as they are here, `math::maximum` and `math::minimum` would not be vectorised.
constexpr auto larger = [](auto a, auto b) {
  const auto number = a > b ? a : b;
  return is_nan(a) ? a : number;
};
constexpr auto smaller = [](auto a, auto b) {
  const auto number = a < b ? a : b;
  return is_nan(a) ? a : number;
};

// An integer stops just beyond int64, where it is still known not to fit, and a zero still counts.
constexpr auto multiplied = []<class Total>(Total a, Total b) {
  if constexpr (std::is_same_v<Total, WideInteger>) {
    constexpr WideInteger limit = (WideInteger{1} << 63) + 1;
    return std::clamp(a * b, -limit, limit);
  } else {
    return a * b;
  }
};

/// The term of a long mean down columns, as in global pooling. Converting takes most of the time, so four
/// floats are averaged first, which cannot overflow and keeps a constant exact.
struct AveragedInPieces {
  double operator()(double x, int64_t /*line*/) const { return x; }
};

/// Makes one total of each line, by combining `term(element, line)` for its elements.
template <class T, class Total, class Term, class Combine>
struct Fold {
  Total neutral;
  Term term;
  Combine combine;

  /// Combines the rows of a matrix into `totals`, which are read and written once for every four.
  template <bool in_float_pieces = false>
  void add_to_columns(const T* matrix, int64_t rows, int64_t columns, int64_t stride, Total* totals,
                      int64_t first_line, int64_t line_step) const {
    const auto at = [&](int64_t row, int64_t column) {
      return term(static_cast<Total>(matrix[(row * stride) + column]), first_line + (column * line_step));
    };
    const auto four_at = [&](int64_t row, int64_t column) {
      if constexpr (in_float_pieces) {
        const auto quarter = [&](int64_t down) { return matrix[((row + down) * stride) + column] / 4; };
        return 4 * Total{(quarter(0) + quarter(1)) + (quarter(2) + quarter(3))};
      } else {
        return combine(combine(at(row, column), at(row + 1, column)),
                       combine(at(row + 2, column), at(row + 3, column)));
      }
    };
    int64_t row = 0;
    for (; sizeof(T) <= sizeof(float) && row + 4 <= rows; row += 4) {
#pragma omp simd
      for (int64_t column = 0; column < columns; ++column)
        totals[column] = combine(totals[column], four_at(row, column));
    }
    for (; row < rows; ++row) {
#pragma omp simd
      for (int64_t column = 0; column < columns; ++column)
        totals[column] = combine(totals[column], at(row, column));
    }
  }

  Total of_row(const T* row, int64_t count, int64_t line) const {
    constexpr int64_t lanes = 16;
    Total total = neutral;
    int64_t done = 0;
    if (std::is_floating_point_v<T> && count >= lanes) {
      const auto at = [&](int64_t index) { return term(static_cast<Total>(row[index]), line); };
      std::array<Total, lanes> partial;
#pragma omp simd
      for (int64_t lane = 0; lane < lanes; ++lane) partial[lane] = at(lane);
      for (done = lanes; done + lanes <= count; done += lanes) {
        // One stream of loads, with this much work on each, does not keep the memory busy by itself.
        prefetch(row + done, lanes * sizeof(T), 4096);
#pragma GCC unroll 4
        for (int64_t lane = 0; lane < lanes; ++lane) partial[lane] = combine(partial[lane], at(done + lane));
      }
#pragma GCC unroll 4
      for (int64_t half = lanes / 2; half > 0; half /= 2) {
#pragma omp simd
        for (int64_t lane = 0; lane < half; ++lane)
          partial[lane] = combine(partial[lane], partial[half + lane]);
      }
      total = combine(total, partial[0]);
    }
    for (; done < count; ++done) total = combine(total, term(static_cast<Total>(row[done]), line));
    return total;
  }

  void add(const T* elements, const Tiling::Tile& tile, Total* totals) const {
    // No vector holds a WideInteger, so only the others pay for the extra copies of the loop.
    vectorized_for<std::conditional_t<std::is_same_v<Total, WideInteger>, Total, float>>([=, fold = *this] {
      if (!tile.lines_are_rows)
        return fold.template add_to_columns<std::is_same_v<Term, AveragedInPieces>>(
            elements, tile.rows, tile.columns, tile.row_stride, totals, tile.first_line, 1);
      for (int64_t row = 0; row < tile.rows; ++row) {
        const Total total = fold.of_row(elements + (row * tile.columns), tile.columns, tile.first_line + row);
        totals[row] = fold.combine(totals[row], total);
      }
    });
  }
};

/// One call of `reduce`, whose elements are read as `T`.
template <class T>
class Reducer {
 public:
  Reducer(const View& input, const View& output, bool averages = false, bool takes_root = false)
      : input_(input),
        output_(output),
        tiling_(input.shape, output.shape, input.dtype == dtype_of<T> ? 16 * tile_capacity : tile_capacity),
        divisor_(averages ? input.elements() / output.elements() : 1),
        takes_root_(takes_root) {}

  template <class Total, class Term, class Combine>
  void fold(Total neutral, Term term, Combine combine) const {
    const Fold<T, Total, Term, Combine> rule{neutral, term, combine};
    run<Total>(neutral, combine, [&](const T* elements, const Tiling::Tile& tile, Total* totals) {
      rule.add(elements, tile, totals);
    });
  }

  template <class Term>
  void sum(Term term) const {
    fold(TotalOf<T>{0}, term, added);
  }

 private:
  template <class Total>
  void run(Total neutral, FunctionRef<Total(Total, Total)> combine,
           FunctionRef<void(const T*, const Tiling::Tile&, Total*)> add) const {
    const int64_t groups = tiling_.groups();
    const int64_t steps = tiling_.steps();
    const int64_t pieces =
        std::max<int64_t>(1, std::min(least_reduction_tasks / groups, steps / least_tiles_per_piece));
    const int64_t width = tiling_.at(0, 0).lines();
    std::vector<Total> of_pieces(pieces == 1 ? 0 : groups * pieces * width);
    parallel_for(groups * pieces, input_.elements() / (groups * pieces), [&](int64_t begin, int64_t end) {
      alignas(64) PerTile<T> room;
      alignas(64) PerTile<Total> totals;
      for (int64_t task = begin; task < end; ++task) {
        const auto [group, piece] = std::div(task, pieces);
        std::fill_n(totals.begin(), width, neutral);
        Tiling::Tile tile;
        for (int64_t step = steps * piece / pieces; step < steps * (piece + 1) / pieces; ++step) {
          tile = tiling_.at(group, step);
          add(read_tile(input_, tile.first, tile.elements(), room), tile, totals.data());
        }
        if (pieces == 1) {
          store(totals.data(), tile);
        } else {
          std::copy_n(totals.begin(), width, &of_pieces[task * width]);
        }
      }
    });
    for (int64_t group = 0; group < groups && pieces > 1; ++group) {
      Total* totals = &of_pieces[group * pieces * width];
      for (int64_t piece = 1; piece < pieces; ++piece)
        std::transform(totals, totals + width, totals + (piece * width), totals, combine);
      store(totals, tiling_.at(group, 0));
    }
  }

  template <class Total>
  void store(Total* totals, const Tiling::Tile& tile) const {
    const std::span lines(totals, tile.lines());
    const View target = part_of(output_, tile.first_line, tile.lines());
    if (divisor_ != 1) {
      const auto divisor = static_cast<Total>(divisor_);
      for (Total& total : lines) total /= divisor;
    }
    if constexpr (std::is_same_v<Total, WideInteger>) {
      PerTile<int64_t> results;
      std::ranges::transform(lines, results.begin(), [](Total total) { return narrowed(total); });
      copy_results(view_of(results.data(), target.shape), target);
    } else {
      if (takes_root_) {
        for (Total& total : lines) total = std::sqrt(total);
      }
      copy_results(view_of(totals, target.shape), target);
    }
  }

  const View& input_;
  const View& output_;
  Tiling tiling_;
  int64_t divisor_;
  bool takes_root_;
};

template <class T>
void extreme_as(Reduction kind, const View& input, const View& output) {
  using Limits = std::numeric_limits<T>;
  const Reducer<T> reducer(input, output);
  const auto itself = [](T x, int64_t /*line*/) { return x; };
  if (kind == Reduction::minimum)
    return reducer.fold(Limits::has_infinity ? Limits::infinity() : Limits::max(), itself, smaller);
  reducer.fold(Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest(), itself, larger);
}

template <class T>
void reduce_as(Reduction kind, const View& input, const View& output) {
  const Reducer<T> reducer(input, output, kind == Reduction::mean, kind == Reduction::euclidean_norm);
  const auto itself = [](auto x, int64_t /*line*/) { return x; };
  if constexpr (std::is_same_v<T, float>) {
    const bool is_long = input.elements() > most_float_terms * output.elements();
    if (kind == Reduction::mean && is_long && output.dtype == input.dtype)
      return reducer.sum(AveragedInPieces());
  }
  if constexpr (std::is_same_v<T, int64_t>) {
    // Such a sum cannot leave int64, which vectors can add.
    if (kind == Reduction::sum && size_of(input.dtype) <= 4 &&
        input.elements() / output.elements() < (1LL << 32))
      return reducer.fold(int64_t{0}, itself, added);
  }
  switch (kind) {
    case Reduction::sum:
    case Reduction::mean: return reducer.sum(itself);
    case Reduction::product: return reducer.fold(TotalOf<T>{1}, itself, multiplied);
    case Reduction::maximum:
    case Reduction::minimum: return extreme_as<T>(kind, input, output);
    case Reduction::sum_without_nan:
      return reducer.sum([](auto x, int64_t /*line*/) { return is_nan(x) ? 0 : x; });
    case Reduction::product_without_nan:
      return reducer.fold(
          TotalOf<T>{1}, [](auto x, int64_t /*line*/) { return is_nan(x) ? 1 : x; }, multiplied);
    case Reduction::sum_of_magnitudes:
      return reducer.sum([](auto x, int64_t /*line*/) { return x < 0 ? -x : x; });
    case Reduction::sum_of_squares:
    case Reduction::euclidean_norm:
      return reducer.sum([](auto x, int64_t /*line*/) { return multiplied(x, x); });
  }
}

template <class T>
void variance_as(const View& input, const double* means, const View& variance) {
  Reducer<T>(input, variance, true).sum([means](double x, int64_t line) {
    return (x - means[line]) * (x - means[line]);
  });
}

double result_for_no_elements(Reduction kind) {
  switch (kind) {
    case Reduction::mean: return std::numeric_limits<double>::quiet_NaN();
    case Reduction::product:
    case Reduction::product_without_nan: return 1;
    case Reduction::maximum: return -std::numeric_limits<double>::infinity();
    case Reduction::minimum: return std::numeric_limits<double>::infinity();
    default: return 0;
  }
}

}  // namespace

void reduce(Reduction kind, const View& input, const View& output) {
  if (input.elements() == 0) return fill(output, result_for_no_elements(kind));
  if (compute_dtype(input.dtype) == DType::float32) return reduce_as<float>(kind, input, output);
  if (kind == Reduction::maximum || kind == Reduction::minimum) {
    if (input.dtype == DType::uint8) return extreme_as<uint8_t>(kind, input, output);
    if (size_of(input.dtype) <= sizeof(int32_t)) return extreme_as<int32_t>(kind, input, output);
  }
  const bool is_whole =
      !is_floating(input.dtype) && !is_floating(output.dtype) && kind != Reduction::euclidean_norm;
  is_whole ? reduce_as<int64_t>(kind, input, output) : reduce_as<double>(kind, input, output);
}

void reduce_to_moments(const View& input, const View& mean, const View& variance) {
  const ScratchView precise(mean.shape, DType::float64);
  reduce(Reduction::mean, input, precise);
  copy(precise, mean);
  if (input.elements() == 0) return copy(precise, variance);
  const double* means = precise.as<double>();
  if (compute_dtype(input.dtype) == DType::float32) return variance_as<float>(input, means, variance);
  variance_as<double>(input, means, variance);
}

}  // namespace mx
