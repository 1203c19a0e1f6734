#include "mx/kernels/softmax_rows.h"

#include "mx/common/parallel.h"
#include "vector_kernels.h"

namespace mx {

bool try_softmax_rows(const float* x, float* y, int64_t rows, int64_t length, float scale) {
  constexpr int64_t longest = 1 << 14;  // threads may share a longer row
  if (length < vector_kernels().lanes || length > longest || scale <= 0) return false;
  parallel_for(rows, 2 * length, [=](int64_t begin, int64_t end) {
    vector_kernels().softmax_rows(x + (begin * length), y + (begin * length), end - begin, length, scale);
  });
  return true;
}

}  // namespace mx
