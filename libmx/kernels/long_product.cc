#include "long_product.h"

#include "mx/resource/scratch.h"

namespace mx {

LongProduct::LongProduct(GemmSizes sizes, Matrix<float> a, Matrix<float> b)
    : sums(sizes.rows * sizes.columns), rest(sizes), rest_of_a(a), rest_of_b(b) {
  const Scratch<float> part(std::ssize(sums));
  for (; rest.depth > longest_part; rest.depth -= longest_part) {
    gemm<float>({sizes.rows, sizes.columns, longest_part}, rest_of_a, rest_of_b, part.data(), sizes.columns);
    for (int64_t index = 0; index < part.size(); ++index) sums[index] += part[index];
    rest_of_a.data += longest_part * (a.is_transposed ? a.row_stride : 1);
    rest_of_b.data += longest_part * (b.is_transposed ? 1 : b.row_stride);
  }
}

}  // namespace mx
