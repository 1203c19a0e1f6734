#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/storage/pool.h"

namespace mx {
namespace {

size_t cache_limit() {
  const int64_t megabytes = environment_integer("MX_MEMORY_CACHE_MB", 256);
  require(megabytes >= 0, "MX_MEMORY_CACHE_MB must not be negative");
  return static_cast<size_t>(megabytes) << 20;
}

class CpuDevice final : public Device {
 public:
  void* allocate(size_t bytes) override { return std::aligned_alloc(memory_alignment, bytes); }
  void release(void* memory) override { std::free(memory); }
  void copy_from_host(void* target, const void* source, size_t bytes) override {
    if (bytes > 0) std::memmove(target, source, bytes);
  }
  void copy_to_host(void* target, const void* source, size_t bytes) override {
    copy_from_host(target, source, bytes);
  }
  MemoryPool& pool() override { return pool_; }

 private:
  MemoryPool pool_{*this, cache_limit()};
};

// Never destroyed: finalizers free arrays while the process exits.
Device& cpu_device() {
  static Device* const device = [] {
    auto* created = new CpuDevice;
    const auto unlock = [] { cpu_device().pool().mutex().unlock(); };
    pthread_atfork([] { cpu_device().pool().mutex().lock(); }, unlock, unlock);
    return created;
  }();
  return *device;
}

}  // namespace

Device& device_for(Context context) {
  require(context.type != DeviceType::gpu, context,
          " is not available: this build of libmx runs on the CPU only; use cpu()");
  return cpu_device();
}

}  // namespace mx
