#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/storage/pool.h"

namespace mx {
namespace {

class CpuDevice final : public Device {
 public:
  void* allocate(size_t bytes) override {
    constexpr size_t huge_page = size_t{2} << 20;
    if (bytes < huge_page) return std::aligned_alloc(memory_alignment, bytes);
    // Huge pages save faults and address translations. The last ninth may be the pool's rounding, which only
    // small pages leave untouched.
    void* memory = nullptr;
    if (posix_memalign(&memory, huge_page, bytes) != 0) return nullptr;
    madvise(memory, bytes / 9 * 8 / huge_page * huge_page, MADV_HUGEPAGE);
    return memory;
  }
  void release(void* memory) override { std::free(memory); }
  void copy_from_host(void* target, const void* source, size_t bytes) override {
    if (bytes > 0) std::memmove(target, source, bytes);
  }
  void copy_to_host(void* target, const void* source, size_t bytes) override {
    copy_from_host(target, source, bytes);
  }
  MemoryPool& pool() override { return pool_; }

 private:
  MemoryPool pool_{*this, static_cast<size_t>(settings().memory_cache_bytes)};
};

// Never destroyed: finalizers free arrays while the process exits.
Device& cpu_device() {
  static Device* const device = new CpuDevice;
  return *device;
}

}  // namespace

Device& device_for(Context context) {
  require(context.type != DeviceType::gpu, context,
          " is not available: this build of libmx runs on the CPU only; use cpu()");
  return cpu_device();
}

}  // namespace mx
