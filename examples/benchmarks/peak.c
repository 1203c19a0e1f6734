/* Multiply-adds on registers alone, which is the most that a core can do. */

/* The widest vector, and enough independent sums to fill the pipelines without leaving the registers. */
#if defined(__AVX512F__)
enum { kLanes = 16, kSums = 24 };
#elif defined(__AVX__)
enum { kLanes = 8, kSums = 12 };
#elif defined(__aarch64__)
enum { kLanes = 4, kSums = 24 };
#else
enum { kLanes = 4, kSums = 12 };
#endif

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

/* Does `count` multiply-adds of floats. The arguments and the result keep the compiler from dropping any. */
float multiply_add(long count, float factor, float term) {
  const Vector zero = {0};
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = zero + (float)i;
  for (long done = 0; done < count; done += (long)kLanes * kSums) {
#pragma GCC unroll 24
    for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + term;
  }
  float total = 0;
  for (int i = 0; i < kSums; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) total += sums[i][lane];
  }
  return total;
}
