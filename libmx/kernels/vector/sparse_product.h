#pragma once

#include "product.h"

// One row at a time meets the weights of 64 terms, which stay in the first-level cache. Every multiplication
// then needs a load, so it is slower than a dense tile unless many of the values are zero.

namespace mx {
namespace {

#if defined(__AVX2__)

/// A bit for each lane that is not zero.
MX_INLINE inline auto nonzero_lanes(Vector values) {
#if defined(__AVX512F__)
  return _mm512_cmpneq_ps_mask(values, Vector{});
#else
  return static_cast<uint8_t>(_mm256_movemask_ps(reinterpret_cast<Vector>(values != 0)));
#endif
}

/// Rounds once, as `add_product` does, but needs no instruction of its own for the load.
MX_INLINE inline Vector add_loaded_product(Vector a, const float* b, Vector sum) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, AllLanes::load(b), sum);
#else
  return _mm256_fmadd_ps(a, AllLanes::load(b), sum);
#endif
}

template <bool copies>
void find_nonzeros_of_rows(const Product& product, Mask* masks, int64_t words) {
  using LaneBits = decltype(nonzero_lanes(Vector{}));
  const Terms terms = product.terms;
  for (int64_t row = 0; row < product.row_count; ++row, masks += words) {
    const float* const left = product.left + product.rows[row].left;
    float* const copy = product.to.data + (row * product.to.stride);
    const Term* next = terms.first;
    for (; next != terms.first + terms.runs; ++next) {
      const Term term = *next;
      const auto look_at = [&](int64_t first, const auto& access) MX_INLINE {
        const Vector values = access.load(left + term.left + first);
        const LaneBits bits = nonzero_lanes(values);
        __builtin_memcpy(reinterpret_cast<char*>(masks) + (static_cast<uint32_t>(term.right + first) / 8),
                         &bits, sizeof(bits));
        if constexpr (copies) AllLanes::store(copy + term.right + first, values);
      };
      if (term.quads == longest_run / 4) [[likely]] {
        unrolled<longest_run / lanes>([&](int vector) MX_INLINE { look_at(vector * lanes, AllLanes()); });
      } else {
        for_each_vector(4 * term.quads, look_at);
      }
    }
    for (; next != terms.first + terms.count; ++next)
      masks[next->right / mask_bits] |= Mask{left[next->left] != 0} << (next->right % mask_bits);
  }
}

inline void find_nonzeros(const Product& product, Mask* masks, int64_t words) {
  (product.to.data == nullptr ? find_nonzeros_of_rows<false> : find_nonzeros_of_rows<true>)(product, masks,
                                                                                            words);
}

template <int vectors, bool is_last>
[[gnu::noinline]] void multiply_word(const SparseProduct& product, int64_t word) {
  constexpr int64_t width = panel_vectors * lanes;
  constexpr int panel_lines = width / line_floats;
  constexpr int panels = (vectors + panel_vectors - 1) / panel_vectors;
  constexpr int64_t last_width = (vectors * lanes) - ((panels - 1) * width);
  const float* right[panels];
  unrolled<panels - 1>([&](int panel) MX_INLINE {
    right[panel] = opaque(product.right + (panel * product.panel_stride) + (word * mask_bits * width));
  });
  right[panels - 1] = opaque(product.right_of_last + (word * mask_bits * last_width));
  const float* const left = product.left + (word * mask_bits);
  const Mask* masks = product.masks + word;
  const int64_t count = product.row_count;
  // Each row fetches its share of the next word's weights.
  int64_t ahead = is_last ? product.ahead - right[0] : mask_bits * width;
  const int64_t ahead_step = ((mask_bits * width) + count - 1) / count;
  float* kept = product.sums;
  for (const Row *row = product.rows, *const end = row + count; row != end; ++row) {
    if (end - row > 2) {
      const float* const later = left + row[2].left;
      unrolled<mask_bits / line_floats>([&](int line)
                                            MX_INLINE { __builtin_prefetch(later + (line * line_floats)); });
    }
    for (int64_t fetched = 0; fetched < ahead_step; fetched += line_floats)
      unrolled<panels>([&](int panel)
                           MX_INLINE { __builtin_prefetch(right[panel] + ahead + fetched, 0, 2); });
    ahead += ahead_step;
    if constexpr (is_last) {
      const auto fetch_target = [&](const float* data, int64_t stride) MX_INLINE {
        unrolled<panels * panel_lines>([&](int line) MX_INLINE {
          __builtin_prefetch(data + (row->target * stride) + (line * line_floats));
        });
      };
      fetch_target(product.to.data, product.to.stride);
      if (product.to.residual != nullptr) fetch_target(product.to.residual, product.to.residual_stride);
    }

    Block<1, vectors> sums{};
    if (word > 0) {
      unrolled<vectors>([&](int vector)
                            MX_INLINE { sums.values[0][vector] = AllLanes::load(kept + (vector * lanes)); });
    }
    const float* const values = opaque(left + row->left);
    for (Mask mask = *masks; mask != 0; mask = _blsr_u64(mask)) {
      const auto term = static_cast<int64_t>(_tzcnt_u64(mask));
      const Vector value = splat(values[term]);
      int64_t offset = term * width;
      unrolled<vectors>([&](int vector) MX_INLINE {
        const int panel = vector / panel_vectors;
        offset = opaque(offset);  // or each panel costs an addition
        const bool is_narrow = panel + 1 == panels && last_width < width;
        const float* const weights = right[panel] + (is_narrow ? term * last_width : offset);
        Vector& sum = sums.values[0][vector];
        sum = add_loaded_product(value, weights + (vector % panel_vectors * lanes), sum);
      });
    }
    if constexpr (is_last) {
      sums.store(
          product.to, 0, [&](int /*row*/) MX_INLINE { return row->target; },
          FirstLanes(product.columns - ((vectors - 1) * lanes)));
    } else {
      unrolled<vectors>([&](int vector)
                            MX_INLINE { AllLanes::store(kept + (vector * lanes), sums.values[0][vector]); });
    }
    masks += product.words;
    kept += vectors * lanes;
  }
}

inline void multiply_sparse(const SparseProduct& product) {
  constexpr int always = SparseProduct::fewest_vectors - 1;
  constexpr int most = SparseProduct::most_vectors;
  with_constant<most - always>((padded(product.columns) / lanes) - always, [&](auto more) MX_INLINE {
    for (int64_t word = 0; word + 1 < product.words; ++word)
      multiply_word<always + more, false>(product, word);
    multiply_word<always + more, true>(product, product.words - 1);
  });
}

inline constexpr SparseKernels sparse_kernels = {find_nonzeros, multiply_sparse};

#else

inline constexpr SparseKernels sparse_kernels = {};

#endif

}  // namespace
}  // namespace mx
