#pragma once

#include <cstddef>
#include <cstdint>

/// \file
/// Replaces `new` and the aligned allocators of the whole process with ones that fail on request.
/// AddressSanitizer's own `new` would end the process instead of throwing.

namespace allocator {

/// Refuses blocks larger than this. It starts as MX_TEST_LARGEST_BLOCK says, or without a bound.
void limit_blocks_to(size_t bytes);

/// Lets `successes` more allocations pass, and then fails the next `failures`.
void fail_after(int64_t successes, int64_t failures);

/// Ends `fail_after`, and tells whether an allocation has failed by it.
bool stop_failing();

/// Whether the calling thread's allocations may be failed; they may at first. Returns the setting before.
bool expose_this_thread(bool is_exposed);

}  // namespace allocator
