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

constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t no_limit = SIZE_MAX;
constexpr size_t spare = 4096;  // in each block of a mebibyte or more

const Test larger_block("a large request takes the closest cached block of up to twice its size", [] {
  MemoryPool pool(device_for({}), no_limit);
  void* const large = pool.allocate(4 * mebibyte);
  void* const medium = pool.allocate(3 * mebibyte);
  pool.release(large, 4 * mebibyte);
  pool.release(medium, 3 * mebibyte);
  void* const small = pool.allocate(mebibyte);
  check(pool.statistics().cache_hits == 0);
  check(pool.allocate(2 * mebibyte) == medium && pool.allocate(2 * mebibyte) == large);
  check(pool.statistics().used_bytes == (5 * mebibyte) + (3 * spare) && pool.statistics().cached_bytes == 0);
  pool.release(small, mebibyte);
  pool.release(medium, 2 * mebibyte);
  pool.release(large, 2 * mebibyte);
  check(pool.statistics().used_bytes == 0 && pool.statistics().cached_bytes == (8 * mebibyte) + (3 * spare));
  check(pool.allocate(4 * mebibyte) == large);
  pool.release(large, 4 * mebibyte);
});

const Test spare_page("a large block also serves a request that is a little larger", [] {
  MemoryPool pool(device_for({}), no_limit);
  for (const size_t bytes : {mebibyte, 9 * mebibyte}) {
    void* const block = pool.allocate(bytes);
    pool.release(block, bytes);
    check(pool.allocate(bytes + spare) == block);
    check(pool.statistics().used_bytes == bytes + spare);
    pool.release(block, bytes + spare);
  }
});

const Test creeping_sizes("sizes that creep up leave one block", [] {
  MemoryPool pool(device_for({}), no_limit);
  for (size_t bytes = mebibyte; bytes <= 64 * mebibyte; bytes += mebibyte / 4)
    pool.release(pool.allocate(bytes), bytes);
  check(pool.statistics().cached_bytes == (64 * mebibyte) + spare);
});

const Test follows_job("the cache follows the size of the job, however many sizes it has", [] {
  MemoryPool pool(device_for({}), no_limit);
  constexpr size_t job_bytes = 16 * mebibyte;
  for (size_t bytes = job_bytes; bytes > 4096; bytes /= 3) {
    std::vector<void*> blocks(job_bytes / bytes);
    for (void*& block : blocks) block = pool.allocate(bytes);
    for (void* block : blocks) pool.release(block, bytes);
    check(pool.statistics().cached_bytes <= (3 * pool.statistics().peak_bytes) + (16 * mebibyte));
  }
});

// Like the passes of a network: each layer's result is kept until the backward pass has used it.
const Test steady_loop("a loop soon needs no fresh memory", [] {
  MemoryPool pool(device_for({}), no_limit);
  const auto step = [&] {
    std::vector<std::pair<void*, size_t>> kept;
    for (size_t bytes = 48 * mebibyte; bytes > 1000; bytes = bytes * 2 / 3) {
      void* const scratch = pool.allocate(2 * bytes);
      kept.emplace_back(pool.allocate(bytes), bytes);
      pool.release(scratch, 2 * bytes);
    }
    for (; !kept.empty(); kept.pop_back()) {
      const auto [result, bytes] = kept.back();
      pool.release(pool.allocate(bytes), bytes);
      pool.release(result, bytes);
    }
    return pool.statistics().allocations - pool.statistics().cache_hits;
  };
  step();
  const uint64_t misses = step();
  for (int round = 0; round < 5; ++round) check(step() == misses);
});

const Test refusals("impossible requests fail with the reason", [] {
  MemoryPool pool(device_for({}), 0);
  check_fails("out of memory", [&] { pool.allocate(size_t{1} << 60); });
  check_fails("gpu(0) is not available", [] { device_for({DeviceType::gpu, 0}); });
  check(pool.statistics().used_bytes == 0);
});

}  // namespace
}  // namespace mx::test
