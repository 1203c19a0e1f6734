#pragma once

#include <deque>
#include <set>

#include "event.h"

namespace mx::profiler {

/// The latest events, for a file in Chrome's trace format.
class Trace {
 public:
  /// Copies the event's texts.
  void add(Event event);
  void write(const std::string& path) const;

 private:
  std::string_view keep(std::string_view source);

  std::deque<Event> events_;
  std::set<std::string, std::less<>> texts_;
  uint64_t dropped_events_ = 0;
};

}  // namespace mx::profiler
