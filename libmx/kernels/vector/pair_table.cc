#include "product.h"

namespace mx {
namespace {

struct PairArithmetic {
  MX_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

void round_rows(const float* from, int64_t stride, int64_t count, int64_t length, float* pairs) {
  const int64_t words = (length + 1) / 2;
  for (int64_t row = 0; row < count; ++row, from += stride, pairs += words) {
    for (int64_t first = 0; first < length; first += 2 * lanes) {
      const int64_t size = smaller(2 * lanes, length - first);
      const Vector low = FirstLanes(smaller(lanes, size)).load(from + first);
      const Vector high = size > lanes ? FirstLanes(size - lanes).load(from + first + lanes) : Vector{};
      FirstLanes((size + 1) / 2)
          .store(pairs + (first / 2), reinterpret_cast<Vector>(_mm512_cvtne2ps_pbh(high, low)));
    }
  }
}

}  // namespace

extern const PairKernels MX_KERNEL_TABLE = {.multiply = multiply<PairArithmetic>, .round_rows = round_rows};

}  // namespace mx
