#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// \file
/// Controls the profiler, which keeps a trace of events and a table of statistics. Any thread may call.

namespace mx::profiler {

/// Replaces the whole configuration by the defaults and these (key, value) pairs.
void configure(const std::vector<std::pair<std::string, std::string>>& settings);

void set_running(bool is_running);
void set_paused(bool is_paused);

/// Writes the trace to the configured file. If it is `finished`, the profiler stops, and its next run starts
/// a new trace.
void dump(bool finished);
/// The same, if the configuration asks for continuous dumps and something new has happened.
void dump_if_continuous();

/// Numbered as in the C ABI.
enum class Format : uint8_t { table, json };
enum class SortKey : uint8_t { total, average, least, most, count };

/// The statistics so far. `reset` then forgets them.
std::string report(Format format, SortKey key, bool is_ascending, bool reset);

/// What users make in order to put their own spans, counts and marks in the profile.
class Probe {
 public:
  enum class Kind : uint8_t { domain, task, frame, event, counter };

  /// `domain` is null for a domain and for an event. The probe does not keep it.
  Probe(Kind kind, const Probe* domain, std::string name);

  /// For a task, a frame or an event.
  void start();
  void stop();
  /// For a counter.
  void set(int64_t value);
  void adjust(int64_t change);
  /// For a domain. `scope` is "global", "process", "thread", "task" or "marker".
  void mark(const std::string& name, const std::string& scope) const;

 private:
  void require_kind(bool fits, const char* expected) const;

  Kind kind_;
  std::string category_;
  std::string name_;
  std::atomic<int64_t> value_ = 0;  // a counter's value, or when a span started
};

}  // namespace mx::profiler
