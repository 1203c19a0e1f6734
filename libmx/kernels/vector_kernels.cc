#include "vector_kernels.h"

#include <bit>
#include <utility>

#include "mx/common/error.h"
#include "mx/kernels/vectorize.h"
#include "mx/storage/device.h"

namespace mx {

extern const VectorKernels baseline_kernels;
extern const VectorKernels avx2_kernels;
extern const VectorKernels avx512_kernels;
extern const PairKernels avx512_bf16_kernels;

const VectorKernels& vector_kernels() {
#if defined(__x86_64__)
  switch (instruction_set()) {
    case InstructionSet::avx512: return avx512_kernels;
    case InstructionSet::avx2: return avx2_kernels;
    case InstructionSet::baseline: break;
  }
#endif
  return baseline_kernels;
}

const PairKernels* pair_kernels() {
#if defined(__x86_64__)
  if (instruction_set() == InstructionSet::avx512 && __builtin_cpu_supports("avx512bf16"))
    return &avx512_bf16_kernels;
#endif
  return nullptr;
}

int64_t whole_vectors(int64_t count) {
  const int64_t lanes = vector_kernels().lanes;
  return (count + lanes - 1) & -lanes;
}

namespace {

// A plain pointer, since kernels may still run on a thread after its thread_local objects are destroyed.
thread_local float* workspace = nullptr;
thread_local int64_t workspace_count = 0;

void free_workspace() {
  device_for({}).release(std::exchange(workspace, nullptr));
  workspace_count = 0;
}

struct WorkspaceOwner {
  ~WorkspaceOwner() { free_workspace(); }
};

}  // namespace

float* thread_workspace(int64_t count) {
  if (count <= workspace_count) return workspace;
  thread_local const WorkspaceOwner owner;
  free_workspace();
  const size_t bytes = std::bit_ceil(std::max(count * sizeof(float), memory_alignment));
  workspace = static_cast<float*>(device_for({}).allocate(bytes));
  require(workspace != nullptr, "out of memory: cannot allocate ", bytes, " bytes");
  workspace_count = static_cast<int64_t>(bytes / sizeof(float));
  return workspace;
}

}  // namespace mx
