#include "allocator.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

namespace allocator {
namespace {

std::atomic<size_t> largest_block = SIZE_MAX;
std::atomic<int64_t> countdown = INT64_MAX;
std::atomic<int64_t> failures_wanted = 0;
thread_local bool thread_is_exposed = true;

[[gnu::constructor]] void read_limit() {
  if (const char* limit = std::getenv("MX_TEST_LARGEST_BLOCK"))
    largest_block = std::strtoull(limit, nullptr, 10);
}

bool refuses(size_t bytes) {
  if (!thread_is_exposed) return false;
  if (bytes > largest_block) return true;
  const int64_t overdraft = -(countdown--);
  return overdraft >= 0 && overdraft < failures_wanted;
}

int allocate_aligned(void** memory, size_t alignment, size_t bytes) {
  static const auto next = reinterpret_cast<decltype(&allocate_aligned)>(dlsym(RTLD_NEXT, "posix_memalign"));
  return refuses(bytes) ? ENOMEM : next(memory, std::max(alignment, sizeof(void*)), bytes);
}

void* or_throw(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

void limit_blocks_to(size_t bytes) { largest_block = bytes; }

void fail_after(int64_t successes, int64_t failures) {
  countdown = successes;
  failures_wanted = failures;
}

bool stop_failing() {
  failures_wanted = 0;
  return countdown.exchange(INT64_MAX) < 0;
}

bool expose_this_thread(bool is_exposed) { return std::exchange(thread_is_exposed, is_exposed); }

}  // namespace allocator

#pragma GCC visibility push(default)

extern "C" int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  return allocator::allocate_aligned(memory, alignment, bytes);
}

extern "C" void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  void* memory = nullptr;
  return allocator::allocate_aligned(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocator::refuses(bytes) ? nullptr : std::malloc(bytes);
}
void* operator new(size_t bytes) { return allocator::or_throw(operator new(bytes, std::nothrow)); }
void* operator new[](size_t bytes) { return operator new(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, const std::nothrow_t& /*tag*/) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

#pragma GCC visibility pop
