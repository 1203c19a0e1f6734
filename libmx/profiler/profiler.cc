#include "mx/profiler/profiler.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>

#include "event.h"
#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/common/fork.h"
#include "mx/common/parse.h"
#include "mx/common/threads.h"
#include "statistics.h"
#include "trace.h"

namespace mx::profiler {
namespace {

struct Configuration {
  bool all = false;
  bool symbolic = true;
  bool imperative = true;
  bool memory = true;
  bool api = true;
  bool dumps_continuously = true;
  double dump_period = 1;
  std::string filename = "profile.json";

  void set(const std::string& key, const std::string& value) {
    bool unused = false;  // statistics are always kept
    const std::map<std::string, bool*> flags = {{"profile_all", &all},
                                                {"profile_symbolic", &symbolic},
                                                {"profile_imperative", &imperative},
                                                {"profile_memory", &memory},
                                                {"profile_api", &api},
                                                {"continuous_dump", &dumps_continuously},
                                                {"aggregate_stats", &unused}};
    if (flags.contains(key)) {
      *flags.at(key) = parse_bool(value);
    } else if (key == "filename") {
      require(!value.empty(), "it must not be empty");
      filename = value;
    } else if (key == "dump_period") {
      dump_period = parse_real(value);
      require(dump_period > 0, "it must be above 0, not ", value);
    } else if (key == "profile_process") {
      require(value == "worker", "it must be worker, since libmx has no server processes");
    } else {
      std::string keys;
      for (const auto& flag : flags) keys += flag.first + ", ";
      fail("there is no such setting; there are ", keys, "filename, dump_period and profile_process");
    }
  }

  uint8_t subjects() const {
    const auto bit = [&](Subject subject, bool is_wanted) {
      return all || is_wanted ? static_cast<int>(subject) : 0;
    };
    return bit(Subject::symbolic, symbolic) | bit(Subject::imperative, imperative) |
           bit(Subject::memory, memory) | bit(Subject::api, api) | bit(Subject::probes, true);
  }
};

struct Profiler {
  Mutex mutex;
  Configuration configuration;
  Trace trace;
  Statistics statistics;
  bool is_running = false;
  bool is_paused = false;
  bool is_finished = false;
  bool has_unwritten_events = false;
  int64_t last_dump_end = 0;
  int64_t last_dump_duration = 0;

  void publish() const { recorded_subjects = is_running && !is_paused ? configuration.subjects() : 0; }

  void write() {
    const int64_t start = last_dump_end = now();
    trace.write(configuration.filename);
    has_unwritten_events = false;
    last_dump_end = now();
    last_dump_duration = last_dump_end - start;
  }

  bool owes_dump() const { return configuration.dumps_continuously && has_unwritten_events && !is_finished; }
};

// Never destroyed: finalizers use arrays while the process exits.
Profiler& profiler() {
  static auto* const instance = new Profiler;
  return *instance;
}

// The child would overwrite its parent's file.
void stop_in_child() {
  Profiler& state = profiler();
  state.is_running = state.has_unwritten_events = false;
  state.is_finished = true;
  state.publish();
}

void dump_at_exit() {
  try {
    const std::lock_guard lock(profiler().mutex);
    if (profiler().has_unwritten_events && profiler().is_running) profiler().write();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "libmx could not write its profile: %s\n", error.what());
  }
}

const ForkHandlers fork_handlers(ForkStage::profiler, nullptr, nullptr, stop_in_child);

[[maybe_unused]] const bool is_set_up = [] {
  std::atexit(dump_at_exit);
  if (environment_text("MXNET_PROFILER_AUTOSTART") == "1") set_running(true);
  return true;
}();

}  // namespace

void configure(const std::vector<std::pair<std::string, std::string>>& settings) {
  Configuration configuration;
  for (const auto& setting : settings) {
    at_place([&] { return text("profiler setting ", setting.first); },
             [&] { configuration.set(setting.first, setting.second); });
  }
  const std::lock_guard lock(profiler().mutex);
  profiler().configuration = std::move(configuration);
  profiler().publish();
}

void set_running(bool is_running) {
  Profiler& state = profiler();
  const std::lock_guard lock(state.mutex);
  if (is_running && std::exchange(state.is_finished, false)) state.trace = {};
  state.is_running = is_running;
  state.is_paused = false;
  state.last_dump_end = now();
  state.publish();
}

void set_paused(bool is_paused) {
  const std::lock_guard lock(profiler().mutex);
  profiler().is_paused = is_paused;
  profiler().publish();
}

void dump(bool finished) {
  Profiler& state = profiler();
  const std::lock_guard lock(state.mutex);
  state.write();
  if (!finished) return;
  state.is_running = false;
  state.is_finished = true;
  state.publish();
}

void dump_if_continuous() {
  const std::lock_guard lock(profiler().mutex);
  if (profiler().owes_dump()) profiler().write();
}

void dump_if_due() noexcept {
  Profiler& state = profiler();
  const std::lock_guard lock(state.mutex);
  // Each dump writes the whole trace, so they must get rarer as it grows.
  const double period =
      std::max(1e9 * state.configuration.dump_period, 50 * static_cast<double>(state.last_dump_duration));
  if (!state.owes_dump() || static_cast<double>(now() - state.last_dump_end) < period) return;
  try {
    state.write();
  } catch (const std::exception&) {
    return;
  }
}

std::string report(Format format, SortKey key, bool is_ascending, bool reset) {
  const std::lock_guard lock(profiler().mutex);
  std::string out = profiler().statistics.report(format, key, is_ascending);
  if (reset) profiler().statistics = {};
  return out;
}

void record(Event event, const Call& call) noexcept {
  event.thread = thread_id();
  const std::lock_guard lock(profiler().mutex);
  try {
    profiler().trace.add(event);
    profiler().statistics.add(event, call);
    profiler().has_unwritten_events = true;
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace mx::profiler
