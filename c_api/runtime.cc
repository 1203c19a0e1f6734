#include <array>
#include <cstdlib>

#include "boundary.h"
#include "custom/callback_list.h"
#include "host.h"
#include "mx/common/interrupt.h"
#include "mx/common/parallel.h"
#include "mx/common/shape_mode.h"
#include "mx/compiler/compile.h"
#include "mx/engine/engine.h"
#include "mx/formats/symbol_json.h"
#include "mx/io/record_writer.h"
#include "mx/kernels/vectorize.h"
#include "mx/resource/random.h"
#include "mx/storage/pool.h"

using namespace mx;

namespace {

// Bindings index this list, so it keeps MXNet's order.
std::vector<LibFeature> list_features() {
#if defined(__x86_64__)
  constexpr bool has_sse2 = true;
#else
  constexpr bool has_sse2 = false;
#endif
  const bool has_avx2 = instruction_set() >= InstructionSet::avx2;
  return {{"CUDA", false},
          {"CUDNN", false},
          {"NCCL", false},
          {"CUDA_RTC", false},
          {"TENSORRT", false},
          {"CPU_SSE", has_sse2},
          {"CPU_SSE2", has_sse2},
          {"CPU_SSE3", has_avx2},
          {"CPU_SSE4_1", has_avx2},
          {"CPU_SSE4_2", has_avx2},
          {"CPU_SSE4A", false},
          {"CPU_AVX", has_avx2},
          {"CPU_AVX2", has_avx2},
          {"OPENMP", false},
          {"SSE", false},
          {"F16C", false},
          {"JEMALLOC", false},
          {"BLAS_OPEN", true},
          {"BLAS_ATLAS", false},
          {"BLAS_MKL", false},
          {"BLAS_APPLE", false},
          {"LAPACK", true},
          {"MKLDNN", false},
          {"OPENCV", true},  // bindings take it to mean that images can be decoded
          {"CAFFE", false},
          {"PROFILER", false},
          {"DIST_KVSTORE", true},
          {"CXX14", false},
          {"INT64_TENSOR_SIZE", true},
          {"SIGNAL_HANDLER", false},
          {"DEBUG", false},
          {"TVM_OP", false}};
}

}  // namespace

int MXGetVersion(int* out) {
  return guard([&] { deref(out, "out") = mxnet_version; });
}

int MXLibInfoFeatures(const struct LibFeature** libFeature, size_t* size) {
  return guard([&] {
    static const auto* const features = new std::vector<LibFeature>(list_features());
    deref(libFeature, "libFeature") = features->data();
    deref(size, "size") = features->size();
  });
}

int MXGetGPUCount(int* out) {
  return guard([&] { deref(out, "out") = 0; });
}

// NOLINTBEGIN(concurrency-mt-unsafe): the header says so
int MXGetEnv(const char* name, const char** value) {
  return guard([&] { deref(value, "value") = std::getenv(&deref(name, "name")); });
}

int MXSetEnv(const char* name, const char* value) {
  return guard([&] {
    const std::string key = read_text(name, "name");
    const int status = value == nullptr ? unsetenv(name) : setenv(name, value, 1);
    require(status == 0, "'", key, "' cannot be the name of an environment variable");
  });
}
// NOLINTEND(concurrency-mt-unsafe)

int MXIsNumpyShape(int* curr) {
  return guard([&] { deref(curr, "curr") = static_cast<int>(numpy_shape_mode()); });
}

int MXSetIsNumpyShape(int is_np_shape, int* prev) {
  return guard([&] {
    require(is_np_shape >= 0 && is_np_shape <= 2, "the shape mode must be 0, 1 or 2, not ", is_np_shape);
    deref(prev, "prev") = static_cast<int>(is_numpy_shape());
    set_numpy_shape_mode(static_cast<NumpyShapeMode>(is_np_shape));
  });
}

int MXRandomSeed(int seed) {
  return guard([&] { seed_random(static_cast<uint32_t>(seed)); });
}

int MXRandomSeedContext(int seed, int dev_type, int dev_id) {
  return guard([&] {
    device_for(Context::from_codes(dev_type, dev_id));
    seed_random(static_cast<uint32_t>(seed));
  });
}

int MXSetNumOMPThreads(int thread_num) {
  return guard([&] { set_team_size(thread_num); });
}

int MXGetNumThreads(int* out) {
  return guard([&] { deref(out, "out") = team_size(); });
}

int MXGetInstructionSet(const char** name) {
  return guard([&] {
    constexpr std::array names = {"baseline", "avx2", "avx512"};
    deref(name, "name") = names.at(static_cast<size_t>(instruction_set()));
  });
}

int MXEngineSetBulkSize(int bulk_size, int* prev_bulk_size) {
  return guard([&] {
    int& previous = deref(prev_bulk_size, "prev_bulk_size");
    previous = set_bulk_size(bulk_size);
  });
}

int MXNDArrayWaitAll() {
  const int status = guard(engine::wait_all);
  return_borrowed_tensors();
  return status;
}

int MXSetInterruptCheck(MXInterruptCheck check) {
  constinit thread_local MXInterruptCheck current = nullptr;
  current = check;
  const InterruptCheck call = [] { call_host("waiting", [] { return current(); }); };
  set_interrupt_check(check == nullptr ? nullptr : call);
  return 0;
}

int MXNotifyShutdown() {
  stop_deleting_callbacks();
  io::RecordWriter::notify_shutdown();
  return guard(engine::wait_all);
}

int MXStorageEmptyCache(int dev_type, int dev_id) {
  return guard([&] { device_for(Context::from_codes(dev_type, dev_id)).pool().empty_cache(); });
}

int MXStorageGetStatistics(int dev_type, int dev_id, uint64_t* used_bytes, uint64_t* peak_bytes,
                           uint64_t* cached_bytes) {
  return guard([&] {
    const MemoryStatistics statistics = device_for(Context::from_codes(dev_type, dev_id)).pool().statistics();
    deref(used_bytes, "used_bytes") = statistics.used_bytes;
    deref(peak_bytes, "peak_bytes") = statistics.peak_bytes;
    deref(cached_bytes, "cached_bytes") = statistics.cached_bytes;
  });
}
