#pragma once

#include <cxxabi.h>
#include <unistd.h>

namespace mx {

/// Makes a call into the host program. Python ends a daemon thread that calls it during its exit by unwinding
/// the thread's stack, which aborts at the C boundary. Such a thread rests here until the process has gone.
template <class Call>
decltype(auto) enter_host(const Call& call) {
  try {
    return call();
  } catch (abi::__forced_unwind&) {
    while (true) pause();
  }
}

/// Calls the deleters of the DLPack tensors that no array uses any more. The engine's threads leave
/// this to callers: a deleter may wait for a lock, such as Python's, whose holder waits for the engine.
void return_borrowed_tensors() noexcept;

}  // namespace mx
