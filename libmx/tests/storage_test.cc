#include "check.h"
#include "mx/storage/pool.h"

namespace mx::test {
namespace {

const Test reuse("blocks are aligned, counted and reused", [] {
  MemoryPool pool(device_for({}), 1 << 20);
  for (const size_t bytes : {0, 1, 64, 65, 1000, 4097, 300'000}) {
    void* first = pool.allocate(bytes);
    const size_t used = pool.statistics().used_bytes;
    check(reinterpret_cast<uintptr_t>(first) % memory_alignment == 0);
    check(used >= bytes && used <= bytes + (bytes / 8) + memory_alignment);
    pool.release(first, bytes);
    check(pool.statistics().used_bytes == 0);
    check(pool.allocate(bytes) == first);
    pool.release(first, bytes);
  }
  check(pool.statistics().peak_bytes >= 300'000);
  pool.empty_cache();
  check(pool.statistics().cached_bytes == 0);
});

const Test bounded("the cache stays within its limit, and keeps the sizes in use", [] {
  constexpr size_t limit = 1 << 20;
  MemoryPool pool(device_for({}), limit);
  for (size_t bytes = 1000; bytes < 2 * limit; bytes += 7919) {
    pool.release(pool.allocate(bytes), bytes);
    check(pool.statistics().cached_bytes <= limit);
  }
  pool.release(pool.allocate(500), 500);
  const uint64_t hits = pool.statistics().cache_hits;
  pool.release(pool.allocate(500), 500);
  check(pool.statistics().cache_hits == hits + 1);
});

const Test refusals("impossible requests fail with the reason", [] {
  MemoryPool pool(device_for({}), 0);
  check_fails("out of memory", [&] { pool.allocate(size_t{1} << 60); });
  check_fails("gpu(0) is not available", [] { device_for({DeviceType::gpu, 0}); });
  check(pool.statistics().used_bytes == 0);
});

}  // namespace
}  // namespace mx::test
