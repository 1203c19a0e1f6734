#pragma once

#include "event.h"
#include "mx/profiler/spans.h"

namespace mx::profiler {

/// Adds `event`, which happened on this thread, to the trace and the statistics. It is lost if memory is out.
void record(Event event, const Call& call = {}) noexcept;

/// Writes the trace if a continuous dump is due. A failure is left for the last dump to report.
void dump_if_due() noexcept;

}  // namespace mx::profiler
