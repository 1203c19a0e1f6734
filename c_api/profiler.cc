#include "mx/profiler/profiler.h"

#include "handles.h"

using namespace mx;
using profiler::Probe;

namespace {

int on_worker(int profile_process, FunctionRef<int()> call) {
  const auto check = [&] {
    require(profile_process == 0, "only a worker can be profiled, since libmx has no server processes");
  };
  return guard(check) == 0 ? call() : -1;
}

void give_probe(Probe::Kind kind, const Probe* domain, const char* name, ProfileHandle* out) {
  give_new<Probe>(out, kind, domain, read_text(name, "name"));
}

}  // namespace

int MXSetProfilerConfig(int num_params, const char* const* keys, const char* const* vals) {
  return guard([&] {
    std::vector<std::pair<std::string, std::string>> settings;
    for (const Attribute& setting : read_attributes(keys, vals, num_params))
      settings.emplace_back(setting.key, setting.value);
    profiler::configure(settings);
  });
}

int MXSetProfilerState(int state) {
  return guard([&] {
    require(state == 0 || state == 1, "state must be 0 to stop or 1 to run, not ", state);
    profiler::set_running(state == 1);
    if (state == 1) return;
    engine::drain();
    profiler::dump_if_continuous();
  });
}

int MXProfilePause(int paused) {
  return guard([&] { profiler::set_paused(paused != 0); });
}

int MXDumpProfile(int finished) {
  return guard([&] {
    engine::drain();
    profiler::dump(finished != 0);
  });
}

int MXSetProcessProfilerConfig(int num_params, const char* const* keys, const char* const* vals,
                               void* /*kvstore*/) {
  return MXSetProfilerConfig(num_params, keys, vals);
}

int MXSetProcessProfilerState(int state, int profile_process, void* /*kvstore*/) {
  return on_worker(profile_process, [&] { return MXSetProfilerState(state); });
}

int MXProcessProfilePause(int paused, int profile_process, void* /*kvstore*/) {
  return on_worker(profile_process, [&] { return MXProfilePause(paused); });
}

int MXDumpProcessProfile(int finished, int profile_process, void* /*kvstore*/) {
  return on_worker(profile_process, [&] { return MXDumpProfile(finished); });
}

int MXAggregateProfileStatsPrint(const char** out_str, int reset) {
  return MXAggregateProfileStatsPrintEx(out_str, reset, 0, 0, 0);
}

int MXAggregateProfileStatsPrintEx(const char** out_str, int reset, int format, int sort_by, int ascending) {
  return guard([&] {
    const char*& result = deref(out_str, "out_str");
    require(format == 0 || format == 1, "format must be 0 for a table or 1 for JSON, not ", format);
    require(sort_by >= 0 && sort_by <= 4, "sort_by must be 0 to 4, not ", sort_by);
    engine::drain();
    auto& report = per_thread([] { return std::string(); });
    report = profiler::report(static_cast<profiler::Format>(format), static_cast<profiler::SortKey>(sort_by),
                              ascending != 0, reset != 0);
    result = report.c_str();
  });
}

int MXProfileCreateDomain(const char* domain, ProfileHandle* out) {
  return guard([&] { give_probe(Probe::Kind::domain, nullptr, domain, out); });
}

int MXProfileCreateTask(ProfileHandle domain, const char* task_name, ProfileHandle* out) {
  return guard([&] { give_probe(Probe::Kind::task, &unwrap<Probe>(domain, "domain"), task_name, out); });
}

int MXProfileCreateFrame(ProfileHandle domain, const char* frame_name, ProfileHandle* out) {
  return guard([&] { give_probe(Probe::Kind::frame, &unwrap<Probe>(domain, "domain"), frame_name, out); });
}

int MXProfileCreateEvent(const char* event_name, ProfileHandle* out) {
  return guard([&] { give_probe(Probe::Kind::event, nullptr, event_name, out); });
}

int MXProfileCreateCounter(ProfileHandle domain, const char* counter_name, ProfileHandle* out) {
  return guard(
      [&] { give_probe(Probe::Kind::counter, &unwrap<Probe>(domain, "domain"), counter_name, out); });
}

int MXProfileDestroyHandle(ProfileHandle handle) { return free_handle<Probe>(handle); }

int MXProfileDurationStart(ProfileHandle duration_handle) {
  return guard([&] { unwrap<Probe>(duration_handle, "duration_handle").start(); });
}

int MXProfileDurationStop(ProfileHandle duration_handle) {
  return guard([&] { unwrap<Probe>(duration_handle, "duration_handle").stop(); });
}

int MXProfileSetCounter(ProfileHandle counter_handle, uint64_t value) {
  return guard([&] { unwrap<Probe>(counter_handle, "counter_handle").set(static_cast<int64_t>(value)); });
}

int MXProfileAdjustCounter(ProfileHandle counter_handle, int64_t value) {
  return guard([&] { unwrap<Probe>(counter_handle, "counter_handle").adjust(value); });
}

int MXProfileSetMarker(ProfileHandle domain, const char* instant_marker_name, const char* scope) {
  return guard([&] {
    unwrap<Probe>(domain, "domain")
        .mark(read_text(instant_marker_name, "instant_marker_name"), read_text(scope, "scope"));
  });
}
