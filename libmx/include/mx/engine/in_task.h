#pragma once

namespace mx::engine {

/// Whether this thread is running a task, or freeing what one owned. It must then not wait for the host
/// language, whose lock may be held by a thread that waits for the task.
bool is_in_task();

}  // namespace mx::engine
