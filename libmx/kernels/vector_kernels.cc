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
  switch (instruction_set()) {
#ifdef MX_HAS_AVX512
    case InstructionSet::avx512: return avx512_kernels;
#endif
#ifdef MX_HAS_AVX2
    case InstructionSet::avx2: return avx2_kernels;
#endif
    default: return baseline_kernels;
  }
}

bool has_half_width_units() {
#ifdef MX_HAS_AVX512
  return instruction_set() == InstructionSet::avx512 && __builtin_cpu_is("amdfam19h");
#else
  return false;
#endif
}

const PairKernels* pair_kernels() {
#ifdef MX_HAS_AVX512
  if (instruction_set() == InstructionSet::avx512 && __builtin_cpu_supports("avx512bf16"))
    return &avx512_bf16_kernels;
#endif
  return nullptr;
}

Terms consecutive_terms(int64_t count, Term* room) {
  const int64_t in_runs = count / 4 * 4;
  Term* next = room;
  for (int32_t step = 0; step < in_runs; step += longest_run)
    *next++ = {step, step, static_cast<int32_t>(std::min(longest_run, in_runs - step) / 4)};
  const int64_t runs = next - room;
  for (auto step = static_cast<int32_t>(in_runs); step < count; ++step) *next++ = {step, step};
  return {room, next - room, runs};
}

int64_t in_left_panels(int64_t row, int64_t terms) {
  return (row / left_panel * left_panel * terms) + (row % left_panel);
}

int64_t next_band(int64_t rows_left) { return rows_left < most_band_rows ? rows_left : band_rows; }

int64_t whole_vectors(int64_t count) {
  const int64_t lanes = vector_kernels().lanes;
  return (count + lanes - 1) & -lanes;
}

int64_t in_odd_lines(int64_t count) { return (((count + 15) / 16) | 1) * 16; }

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
