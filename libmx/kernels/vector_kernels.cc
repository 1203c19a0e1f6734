#include "vector_kernels.h"

#include <bit>
#include <utility>

#include "mx/common/error.h"
#include "mx/common/per_thread.h"
#include "mx/kernels/vectorize.h"
#include "mx/storage/device.h"

namespace mx {

extern const VectorKernels baseline_kernels;
extern const VectorKernels avx2_kernels;
extern const VectorKernels avx512_kernels;
extern const PairKernels avx512_bf16_kernels;

const VectorKernels& vector_kernels() {
#ifdef MX_HAS_AVX512
  if (instruction_set() == InstructionSet::avx512) return avx512_kernels;
#endif
#ifdef MX_HAS_AVX2
  if (instruction_set() == InstructionSet::avx2) return avx2_kernels;
#endif
  return baseline_kernels;
}

const PairKernels* pair_kernels() {
#ifdef MX_HAS_AVX512
  if (instruction_set() == InstructionSet::avx512 && __builtin_cpu_supports("avx512bf16"))
    return &avx512_bf16_kernels;
#endif
  return nullptr;
}

Terms even_terms(int64_t count, int64_t stride, Term* room) {
  const int64_t quads = stride == 1 ? count / 4 : 0;
  Term* next = room;
  for (int64_t step = 0; step < count; step += step < 4 * quads ? 4 : 1)
    *next++ = {static_cast<int32_t>(step * stride), static_cast<int32_t>(step)};
  return {room, next - room, quads};
}

int64_t whole_vectors(int64_t count) {
  const int64_t lanes = vector_kernels().lanes;
  return (count + lanes - 1) & -lanes;
}

namespace {

struct ThreadWorkspace {
  ThreadWorkspace() = default;
  ThreadWorkspace(const ThreadWorkspace&) = delete;
  ThreadWorkspace& operator=(const ThreadWorkspace&) = delete;
  ~ThreadWorkspace() { clear(); }

  void clear() {
    device_for({}).release(std::exchange(data, nullptr));
    count = 0;
  }

  float* data = nullptr;
  int64_t count = 0;
};

}  // namespace

float* thread_workspace(int64_t count) {
  ThreadWorkspace& workspace = per_thread([] { return ThreadWorkspace(); });
  if (count <= workspace.count) return workspace.data;
  workspace.clear();
  const size_t bytes = std::bit_ceil(std::max(count * sizeof(float), memory_alignment));
  workspace.data = static_cast<float*>(device_for({}).allocate(bytes));
  require(workspace.data != nullptr, "out of memory: cannot allocate ", bytes, " bytes");
  workspace.count = static_cast<int64_t>(bytes / sizeof(float));
  return workspace.data;
}

}  // namespace mx
