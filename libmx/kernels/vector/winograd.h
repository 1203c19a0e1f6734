#pragma once

#include "block.h"

// F(4x4, 3x3) multiplies polynomials at the points 0, a, -a, b, -b and infinity. Points on either side of one
// lose fewer digits than the usual 1 and 2. Each transform is one in a single dimension, applied to both.

namespace mx {
namespace {
namespace winograd {

inline constexpr float a = 0.625F;
inline constexpr float b = 1.5F;
inline constexpr float aa = a * a;
inline constexpr float bb = b * b;
// The denominators of Lagrange's interpolation. They go with the tile, which is transformed least often.
inline constexpr float scale_0 = 1 / (aa * bb);
inline constexpr float scale_a = 1 / (2 * aa * (aa - bb));
inline constexpr float scale_b = 1 / (2 * bb * (bb - aa));

template <int count>
struct Line {
  MX_INLINE Vector operator[](int index) const { return values[index]; }
  Vector values[count];
};

MX_INLINE inline Line<6> of_patch(const Line<6>& d) {
  const Vector even_a = d[4] - (bb * d[2]);
  const Vector odd_a = d[3] - (bb * d[1]);
  const Vector even_b = d[4] - (aa * d[2]);
  const Vector odd_b = d[3] - (aa * d[1]);
  return {{d[4] - ((aa + bb) * d[2]) + (aa * bb * d[0]), even_a + (a * odd_a), even_a - (a * odd_a),
           even_b + (b * odd_b), even_b - (b * odd_b), d[5] - ((aa + bb) * d[3]) + (aa * bb * d[1])}};
}

MX_INLINE inline Line<6> of_weights(const Line<3>& g) {
  const Vector even_a = g[0] + (aa * g[2]);
  const Vector even_b = g[0] + (bb * g[2]);
  return {{g[0], even_a + (a * g[1]), even_a - (a * g[1]), even_b + (b * g[1]), even_b - (b * g[1]), g[2]}};
}

MX_INLINE inline Line<3> to_weights(const Line<6>& u) {
  const Vector sum_a = u[1] + u[2];
  const Vector sum_b = u[3] + u[4];
  return {
      {u[0] + sum_a + sum_b, (a * (u[1] - u[2])) + (b * (u[3] - u[4])), u[5] + (aa * sum_a) + (bb * sum_b)}};
}

MX_INLINE inline Line<4> to_tile(const Line<6>& m) {
  const Vector sum_a = m[1] + m[2];
  const Vector sum_b = m[3] + m[4];
  const Vector difference_a = m[1] - m[2];
  const Vector difference_b = m[3] - m[4];
  return {{(scale_0 * m[0]) + (scale_a * sum_a) + (scale_b * sum_b),
           (a * scale_a * difference_a) + (b * scale_b * difference_b),
           (aa * scale_a * sum_a) + (bb * scale_b * sum_b),
           m[5] + (a * aa * scale_a * difference_a) + (b * bb * scale_b * difference_b)}};
}

MX_INLINE inline Line<6> of_tile(const Line<4>& y) {
  const Vector even_a = scale_a * (y[0] + (aa * y[2]));
  const Vector even_b = scale_b * (y[0] + (bb * y[2]));
  const Vector odd_a = y[1] + (aa * y[3]);
  const Vector odd_b = y[1] + (bb * y[3]);
  return {{scale_0 * y[0], even_a + (a * scale_a * odd_a), even_a - (a * scale_a * odd_a),
           even_b + (b * scale_b * odd_b), even_b - (b * scale_b * odd_b), y[3]}};
}

/// Applies `transform` down the columns of the square that `read(index)` gives, then along its rows, each of
/// which goes to `write(row, line)`.
template <int from, int to, Line<to> (*transform)(const Line<from>&), class Read, class Write>
MX_INLINE inline void in_both_dimensions(const Read& read, const Write& write) {
  Line<to> columns[from];
  unrolled<from>([&](int column) MX_INLINE {
    Line<from> line;
    unrolled<from>([&](int row) MX_INLINE { line.values[row] = read((row * from) + column); });
    columns[column] = transform(line);
  });
  unrolled<to>([&](int row) MX_INLINE {
    Line<from> line;
    unrolled<from>([&](int column) MX_INLINE { line.values[column] = columns[column][row]; });
    write(row, transform(line));
  });
}

template <int from, Line<6> (*transform)(const Line<from>&), class Read>
MX_INLINE inline void to_positions(const Read& read, float* transformed, int64_t stride) {
  in_both_dimensions<from, 6, transform>(read, [&](int /*row*/, const Line<6>& line) MX_INLINE {
    unrolled<6>([&](int column) MX_INLINE {
      AllLanes::store(transformed, line[column]);
      transformed += stride;
    });
  });
}

template <int side, Line<6> (*transform)(const Line<side>&)>
void from_pixels(const float* const* pixels, int64_t first, int64_t count, float* transformed,
                 int64_t stride) {
  for_each_vector(count, [&](int64_t channel, const auto& access) MX_INLINE {
    to_positions<side, transform>([&](int index)
                                      MX_INLINE { return access.load(pixels[index] + first + channel); },
                                  transformed + channel, stride);
  });
}

inline void weights(const float* taps, int64_t count, int64_t width, float* transformed, int64_t stride) {
  for (int64_t row = 0; row < count; ++row, taps += 9 * width, transformed += width) {
    for (int64_t column = 0; column < width; column += lanes) {
      to_positions<3, of_weights>([&](int tap)
                                      MX_INLINE { return AllLanes::load(taps + (tap * width) + column); },
                                  transformed + column, stride);
    }
  }
}

// The six rows of positions fetch a sixth each of the next chunk.
template <int row>
MX_INLINE inline void multiply_row_of_few_tiles(const FewTiles& work, const char*& ahead) {
  constexpr float points[] = {0, a, -a, b, -b, 0};
  constexpr int64_t patch_stride = FewTiles::tiles * FewTiles::chunk;
  const float* taps = work.taps;
  const float* patches = work.patches + (patch_stride * row * 6);
  Block<6 * FewTiles::tiles, 1> sums{};
  for (const float* const end = patches + work.channels; patches != end; ++patches, taps += 9 * lanes) {
    Line<3> line;
    unrolled<3>([&](int x) MX_INLINE {
      const auto tap = [&](int y) MX_INLINE { return AllLanes::load(taps + (((y * 3) + x) * lanes)); };
      line.values[x] = row == 0
                           ? tap(0)
                           : (row == 5 ? tap(2) : tap(0) + (points[row] * (tap(1) + (points[row] * tap(2)))));
    });
    unrolled<6>([&](int x) MX_INLINE {
      const Vector weight = of_weights(line)[x];
      unrolled<FewTiles::tiles>([&](int tile) MX_INLINE {
        sums.values[(x * FewTiles::tiles) + tile][0] +=
            weight * patches[(x * patch_stride) + (tile * FewTiles::chunk)];
      });
    });
    __builtin_prefetch(ahead, 0, 2);
    __builtin_prefetch(ahead + (3 * sizeof(Vector) / 4), 0, 2);
    ahead += 9 * sizeof(Vector) / 6;
  }
  sums.store(
      work.sums, 0, [&](int index) MX_INLINE { return (row * 6 * FewTiles::tiles) + index; }, AllLanes());
}

inline void multiply_few_tiles(const FewTiles& work) {
  const char* ahead = reinterpret_cast<const char*>(work.taps + (work.channels * 9 * lanes));
  unrolled<6>([&](auto row) MX_INLINE { multiply_row_of_few_tiles<row>(work, ahead); });
}

inline void weights_adjoint(const float* transformed, int64_t stride, int64_t count, int64_t width,
                            float* taps, int64_t tap_stride) {
  for (int64_t row = 0; row < count; ++row, taps += 9 * tap_stride, transformed += width) {
    for (int64_t column = 0; column < width; column += lanes) {
      in_both_dimensions<6, 3, to_weights>(
          [&](int position) MX_INLINE { return AllLanes::load(transformed + (position * stride) + column); },
          [&](int y, const Line<3>& line) MX_INLINE {
            unrolled<3>([&](int x) MX_INLINE {
              float* const tap = taps + (((y * 3) + x) * tap_stride) + column;
              AllLanes::store(tap, AllLanes::load(tap) + line[x]);
            });
          });
    }
  }
}

inline void tile(const float* transformed, int64_t stride, int64_t count, const int64_t* rows,
                 const Destination& to) {
  for_each_vector(count, [&](int64_t first, const auto& access) MX_INLINE {
    Block<16, 1> pixels;
    in_both_dimensions<6, 4, to_tile>(
        [&](int position) MX_INLINE { return AllLanes::load(transformed + (position * stride) + first); },
        [&](int y, const Line<4>& line)
            MX_INLINE { unrolled<4>([&](int x) MX_INLINE { pixels.values[(y * 4) + x][0] = line[x]; }); });
    if (rows[15] >= 0)
      return pixels.store(to, first, [&](int pixel) MX_INLINE { return rows[pixel]; }, access);
    for (int pixel = 0; pixel < 16; ++pixel) {
      Block<1, 1> single{{{pixels.values[pixel][0]}}};
      if (rows[pixel] >= 0)
        single.store(to, first, [&](int /*row*/) MX_INLINE { return rows[pixel]; }, access);
    }
  });
}

}  // namespace winograd
}  // namespace
}  // namespace mx
