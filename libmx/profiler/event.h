#pragma once

#include "mx/profiler/spans.h"

namespace mx::profiler {

/// Something that happened. The texts belong to whoever holds the event.
struct Event {
  enum class Kind : uint8_t {
    kernel,
    function,  ///< Of the C ABI.
    span,      ///< A user's. It may overlap others, and end on another thread.
    memory,
    counter,
    marker,
  };

  Kind kind = Kind::kernel;
  std::string_view category;
  std::string_view name;
  int64_t start = 0;     ///< In nanoseconds.
  int64_t duration = 0;  ///< In nanoseconds.
  int64_t value = 0;     ///< A counter's value, or the bytes that are in use or that a kernel writes.
  int64_t scratch_bytes = 0;
  std::string_view detail;  ///< A kernel's own name, or a marker's scope.
  std::string_view layer;
  int thread = 0;
};

/// Adds `event`, which happened on this thread, to the trace and the statistics. It is lost if memory is out.
void record(Event event, const Call& call = {}) noexcept;

/// Writes the trace if a continuous dump is due. A failure is left for the last dump to report.
void dump_if_due() noexcept;

}  // namespace mx::profiler
