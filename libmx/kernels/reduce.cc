#include "mx/kernels/reduce.h"

#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"

namespace mx {
namespace {

// A long axis is reduced in pieces and the pieces again, which keeps rounding errors small and
// gives threads work that does not depend on their number.
constexpr int64_t row_piece = 4096;
constexpr int64_t column_piece = 128;
constexpr int64_t column_band = 1024;

template <class T, class Combine>
T reduce_row(const T* row, int64_t count, Combine combine) {
  constexpr int64_t lanes = 32;
  T total = row[0];
  int64_t done = 1;
  if (count >= lanes) {
    std::array<T, lanes> partial;
    std::copy_n(row, lanes, partial.begin());
    for (done = lanes; done + lanes <= count; done += lanes) {
#pragma omp simd
      for (int64_t lane = 0; lane < lanes; ++lane) partial[lane] = combine(partial[lane], row[done + lane]);
    }
    for (int64_t width = lanes / 2; width > 0; width /= 2) {
      for (int64_t lane = 0; lane < width; ++lane)
        partial[lane] = combine(partial[lane], partial[lane + width]);
    }
    total = partial[0];
  }
  for (; done < count; ++done) total = combine(total, row[done]);
  return total;
}

// (outer, size, inner) to (outer, pieces, inner).
template <class T, class Combine>
void reduce_pieces(const T* input, T* output, AxisSplit split, int64_t piece, Combine combine) {
  const int64_t pieces = ceil_div(split.size, piece);
  const int64_t bands = ceil_div(split.inner, column_band);
  const int64_t cost = std::min(piece, split.size) * std::min(column_band, split.inner);
  parallel_for(split.outer * pieces * bands, cost, [&](int64_t begin, int64_t end) {
    vectorized_for<T>([=] {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t result_row = item / bands;
        const int64_t first_row = result_row % pieces * piece;
        const int64_t rows = std::min(piece, split.size - first_row);
        const int64_t first_column = item % bands * column_band;
        const T* from =
            input + (((result_row / pieces * split.size) + first_row) * split.inner) + first_column;
        T* to = output + (result_row * split.inner) + first_column;
        if (split.inner == 1) {
          *to = reduce_row(from, rows, combine);
          continue;
        }
        const int64_t columns = std::min(column_band, split.inner - first_column);
        std::copy_n(from, columns, to);
        for (int64_t row = 1; row < rows; ++row) {
#pragma omp simd
          for (int64_t column = 0; column < columns; ++column)
            to[column] = combine(to[column], from[(row * split.inner) + column]);
        }
      }
    });
  });
}

// Joins neighbouring axes that are both reduced or both kept.
void merge_alike_axes(Shape& input, Shape& output) {
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    if (input[axis] == 1) {
      input.erase_at(axis);
      output.erase_at(axis);
    } else if (axis + 1 < input.rank() && (output[axis] == 1) == (output[axis + 1] == 1)) {
      input = input.with(axis, input[axis] * input[axis + 1]).without(axis + 1);
      output = output.with(axis, output[axis] * output[axis + 1]).without(axis + 1);
    }
  }
}

template <class T, class Combine>
void reduce_with(const View& input, const View& output, Combine combine, bool averages = false) {
  Shape shape = input.shape;
  Shape target = output.shape;
  merge_alike_axes(shape, target);
  const ReadAs<T> elements(input);
  const T* current = elements.data();
  std::optional<Scratch<T>> partial;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    while (shape[axis] != target[axis]) {
      const AxisSplit split(shape, axis);
      const int64_t piece = split.inner == 1 ? row_piece : column_piece;
      shape[axis] = ceil_div(split.size, piece);
      Scratch<T> next(shape.elements());
      reduce_pieces(current, next.data(), split, piece, combine);
      current = partial.emplace(std::move(next)).data();
    }
  }
  if (averages && partial) {
    const int64_t count = input.elements() / output.elements();
    for (T& total : *partial) total /= static_cast<T>(count);
  }
  copy(view_of(current, output.shape), output);
}

template <class T>
void reduce_as(Reduction kind, const View& input, const View& output) {
  switch (kind) {
    case Reduction::sum:
    case Reduction::mean:
      return reduce_with<T>(input, output, [](T a, T b) { return a + b; }, kind == Reduction::mean);
    case Reduction::product: return reduce_with<T>(input, output, [](T a, T b) { return a * b; });
    case Reduction::maximum:
      return reduce_with<T>(input, output, [](T a, T b) { return math::maximum(a, b); });
    case Reduction::minimum:
      return reduce_with<T>(input, output, [](T a, T b) { return math::minimum(a, b); });
  }
}

double result_for_no_elements(Reduction kind) {
  switch (kind) {
    case Reduction::sum: return 0;
    case Reduction::product: return 1;
    case Reduction::maximum: return -std::numeric_limits<double>::infinity();
    case Reduction::minimum: return std::numeric_limits<double>::infinity();
    default: return std::numeric_limits<double>::quiet_NaN();
  }
}

}  // namespace

void reduce(Reduction kind, const View& input, const View& output) {
  if (input.elements() == 0) return fill(output, result_for_no_elements(kind));
  switch (compute_dtype(output.dtype)) {
    case DType::float32: return reduce_as<float>(kind, input, output);
    case DType::float64: return reduce_as<double>(kind, input, output);
    default: return reduce_as<int64_t>(kind, input, output);
  }
}

}  // namespace mx
