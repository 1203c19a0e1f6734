#pragma once

#include "word_tiles.h"

/// \file
/// Exact products of bytes with an instruction that would saturate: see ShortSums.

namespace mx {
namespace {

using ByteVector = VectorOf<uint8_t, 4 * lanes>;
using WordPairs = VectorOf<uint64_t, lanes / 2>;

/// In each int16, the sum of two products of an unsigned left byte and a signed right one.
MX_INLINE inline Shorts multiply_bytes(Words left, Words right) {
  Shorts sums;
  asm volatile("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(left), "v"(right));
  return sums;
}

// The ones stay in memory, since the tile needs all registers.
MX_INLINE inline Words add_halves(Shorts sums) {
  static constexpr Shorts ones = Shorts{} + 1;
  asm volatile("vpmaddwd %1, %0, %0" : "+v"(sums) : "m"(ones));
  return reinterpret_cast<Words>(sums);
}

template <int depth>
struct InShorts : WholeWords {
  static constexpr int step_words = depth;
  static constexpr int most_rows = depth == 1 ? 6 : 4;

  MX_INLINE static void read(const char* right, int64_t word_bytes, Words (&factors)[2]) {
    unrolled<depth>([&](int word) MX_INLINE { factors[word] = load<Words>(right + (word * word_bytes)); });
  }

  template <int vectors>
  MX_INLINE static void add(Words (&sums)[vectors], const int32_t* left, const Words (&factors)[vectors][2]) {
    const Words terms[2] = {splat_word(left), splat_word(left + depth - 1)};
    Shorts halves[vectors];
    unrolled<vectors>([&](int vector) MX_INLINE {
      halves[vector] = multiply_bytes(terms[0], factors[vector][0]);
      if constexpr (depth == 2) halves[vector] += multiply_bytes(terms[1], factors[vector][1]);
    });
    add_each(sums, [&](int vector) MX_INLINE { return add_halves(halves[vector]); });
  }
};

/// The even bytes and the odd ones are widened to int16: those on the left beforehand, by `split_words`.
struct InWords : WholeWords {
  static constexpr int left_words = 2;
  static constexpr int most_rows = 4;

  MX_INLINE static void read(const char* right, int64_t /*word_bytes*/, Words (&factors)[2]) {
    factors[0] = reinterpret_cast<Words>(load<Shorts>(right) << 8 >> 8);
    factors[1] = reinterpret_cast<Words>(load<Shorts>(right) >> 8);
  }

  template <int vectors>
  MX_INLINE static void add(Words (&sums)[vectors], const int32_t* left, const Words (&factors)[vectors][2]) {
    unrolled<2>([&](int half) MX_INLINE {
      const Words terms = splat_word(left + half);
      add_each(sums, [&](int vector) MX_INLINE { return multiply_pairs(terms, factors[vector][half]); });
    });
  }
};

inline void split_words(const int32_t* words, int64_t count, int32_t* pairs) {
  for (int64_t first = 0; first < count; first += lanes / 2) {
    const auto shorts = reinterpret_cast<WordPairs>(unsigned_shorts(words + first));
    const WordPairs swapped = ((shorts >> 16) ^ shorts) & 0xffff0000;
    store(pairs + (2 * first), shorts ^ swapped ^ (swapped << 16));
  }
}

inline void multiply_with_short_sums(const WordProduct& product) {
  if (product.depth == 0) return multiply_words<InWords>(product);
  product.depth == 1 ? multiply_words<InShorts<1>>(product) : multiply_words<InShorts<2>>(product);
}

inline void add_excess(const WordProduct& product, const Excess* first, int64_t count) {
  with_constant<task_columns / lanes>(product.columns / lanes, [&](auto vectors) MX_INLINE {
    const auto* const right = static_cast<const int32_t*>(product.right);
    const int64_t panel_words = product.words * word_panel_vectors * lanes;
    int32_t* const all_sums = product.sums;
    const int64_t stride = product.sums_stride;
    for (const Excess* excess = first; excess != first + count; ++excess) {
      const Words terms = load<int32_t>(&excess->bytes) + Words{};
      const auto signs = reinterpret_cast<Words>(Shorts{} + int16_t{excess->sign});
      const int64_t word = excess->word;
      int32_t* const sums = all_sums + (excess->row * stride);
      unrolled<vectors>([&](int vector) MX_INLINE {
        const int panel = vector / word_panel_vectors;
        const int64_t width = smaller(word_panel_vectors, vectors - (panel * word_panel_vectors));
        const int64_t place =
            (panel * panel_words) + (((word * width) + (vector % word_panel_vectors)) * lanes);
        const auto halves = reinterpret_cast<Words>(multiply_bytes(terms, load<Words>(right + place)));
        store(sums + (vector * lanes), load<Words>(sums + (vector * lanes)) + multiply_pairs(halves, signs));
      });
    }
  });
}

/// Of the bytes in a word.
MX_INLINE inline uint32_t sums_of_pairs(uint32_t bytes) {
  return (bytes & 0x00ff00ff) + (bytes >> 8 & 0x00ff00ff);
}
MX_INLINE inline bool exceed_256(uint32_t sums) { return ((sums + 0x7eff7eff) & 0x80008000) != 0; }

/// Bytes less an offset, as the difference of two that are not negative.
struct Lowered {
  MX_INLINE Lowered(ByteVector bytes, uint8_t offset) {
    const ByteVector offsets = ByteVector{} + offset;
    const ByteVector raised = bytes > offsets ? bytes : offsets;
    above = reinterpret_cast<Words>(raised - offsets);
    below = reinterpret_cast<WordPairs>(raised - bytes);
  }

  /// A bit for each pair of words that has an excess.
  MX_INLINE unsigned with_excess(int depth) const {
    Shorts sums = multiply_bytes(above, Words{} + 0x01010101);
    if (depth == 2) sums += reinterpret_cast<Shorts>(reinterpret_cast<WordPairs>(sums) >> 32);
    const WordPairs faults = reinterpret_cast<WordPairs>(sums > 256) | below;
#if defined(__AVX512F__)
    return _mm512_test_epi64_mask(reinterpret_cast<__m512i>(faults), reinterpret_cast<__m512i>(faults));
#else
    return _mm256_movemask_pd(reinterpret_cast<__m256d>(faults == 0)) ^ 15;
#endif
  }

  Words above;
  WordPairs below;
};

inline float share_with_excess(const uint8_t* bytes, int64_t count, uint8_t flip, ShortSums sums) {
  constexpr int64_t samples = 24;
  if (count < 4 * lanes) return 1;
  int found = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    // Evenly spaced samples would all meet the same channels, or the same edge of an image.
    const int64_t place = (count - (4 * lanes)) * (((2 * sample) + 1) * 40503 % 65536) / 65536;
    found += __builtin_popcount(
        Lowered(load<ByteVector>(bytes + place) ^ flip, sums.offset).with_excess(sums.depth));
  }
  return static_cast<float>(found) * 2 / (samples * lanes);
}

template <int depth, bool has_offset>
int64_t take_excess_as(int32_t* rows, int64_t count, uint32_t words, uint8_t offset, Excess* found) {
  Excess* next = found;
  const auto note = [&](uint32_t bytes, uint32_t place, int8_t sign) MX_INLINE {
    *next++ = {bytes, static_cast<int16_t>(place % words), static_cast<uint8_t>(place / words), sign};
  };
  // One byte of a pair is never too much.
  const auto thin_out = [&](uint32_t bytes, uint32_t place, int8_t sign) MX_INLINE {
    if (!exceed_256(sums_of_pairs(bytes))) return bytes;
    note(bytes & 0xff00ff00, place, sign);
    return bytes & 0x00ff00ff;
  };
  const auto total = static_cast<uint32_t>(count * words);
  store(rows + total, ByteVector{} + offset);
  for (uint32_t first = 0; first < total; first += lanes) {
    const Lowered lowered(load<ByteVector>(rows + first), has_offset ? offset : 0);
    if (has_offset) store(rows + first, lowered.above);
    for (unsigned pairs = lowered.with_excess(depth); pairs != 0; pairs &= pairs - 1) {
      const int pair = __builtin_ctz(pairs);
      const uint32_t place = first + (2 * pair);
      uint32_t kept[2];
      unrolled<2>([&](int word) MX_INLINE {
        const auto below = has_offset ? static_cast<uint32_t>(lowered.below[pair] >> (32 * word)) : 0;
        if (below != 0) note(thin_out(below, place + word, -1), place + word, -1);
        kept[word] = thin_out(load<uint32_t>(rows + place + word), place + word, 1);
      });
      if (depth == 2 && exceed_256(sums_of_pairs(kept[0]) + sums_of_pairs(kept[1]))) {
        note(kept[1], place + 1, 1);
        kept[1] = 0;
      }
      store(rows + place, kept[0] | uint64_t{kept[1]} << 32);
    }
  }
  return next - found;
}

inline int64_t take_excess(int32_t* rows, int64_t count, int64_t words, ShortSums sums, Excess* found) {
  auto* take = sums.depth == 1 ? take_excess_as<1, false> : take_excess_as<2, false>;
  if (sums.offset != 0) take = sums.depth == 1 ? take_excess_as<1, true> : take_excess_as<2, true>;
  return take(rows, count, words, sums.offset, found);
}

}  // namespace
}  // namespace mx
