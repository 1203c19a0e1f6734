#pragma once

namespace mx {

/// Calls the deleters of the DLPack tensors that no array uses any more. The engine's threads leave
/// this to callers: a deleter may wait for a lock, such as Python's, whose holder waits for the engine.
void return_borrowed_tensors() noexcept;

}  // namespace mx
