#include "trace.h"

#include <unistd.h>

#include "mx/common/atomic_file.h"
#include "mx/common/json_text.h"
#include "mx/common/text.h"

namespace mx::profiler {
namespace {

// About 100 MiB, so that a profiler that is left running cannot take all memory.
constexpr size_t most_events = 1'000'000;

std::string microseconds(int64_t nanoseconds) {
  return text(nanoseconds / 1000, ".", text(1000 + (nanoseconds % 1000)).substr(1));
}

std::string record(const Event& event, const char* phase, int64_t time, int process,
                   const std::string& rest) {
  return text(R"({"name":)", json_string(event.name), R"(,"cat":)", json_string(event.category), R"(,"ph":")",
              phase, R"(","ts":)", microseconds(time), R"(,"pid":)", process, R"(,"tid":)", event.thread, ",",
              rest, "},\n");
}

std::string kernel_arguments(const Event& event) {
  const std::string layer = event.layer.empty() ? "" : text(R"("layer":)", json_string(event.layer), ",");
  return text(R"("args":{)", layer, R"("kernel":)", json_string(event.detail), R"(,"output_bytes":)",
              event.value, R"(,"scratch_bytes":)", event.scratch_bytes, "}");
}

std::string records_of(const Event& event, size_t index, int process) {
  const auto at_start = [&](const char* phase, const std::string& rest) {
    return record(event, phase, event.start, process, rest);
  };
  const std::string duration = text(R"("dur":)", microseconds(event.duration));
  switch (event.kind) {
    case Event::Kind::kernel: return at_start("X", text(duration, ",", kernel_arguments(event)));
    case Event::Kind::function: return at_start("X", duration);
    case Event::Kind::span: {
      const std::string id = text(R"("id2":{"local":")", index, R"("})");
      return at_start("b", id) + record(event, "e", event.start + event.duration, process, id);
    }
    case Event::Kind::marker: return at_start("i", text(R"("s":)", json_string(event.detail)));
    default: return at_start("C", text(R"("args":{)", json_string(event.name), ":", event.value, "}"));
  }
}

}  // namespace

std::string_view Trace::keep(std::string_view source) {
  if (source.empty()) return {};
  const auto found = texts_.find(source);
  return found == texts_.end() ? *texts_.emplace(source).first : *found;
}

void Trace::add(Event event) {
  for (std::string_view* part : {&event.category, &event.name, &event.detail, &event.layer})
    *part = keep(*part);
  events_.push_back(event);
  if (events_.size() <= most_events) return;
  events_.pop_front();
  ++dropped_events_;
}

void Trace::write(const std::string& path) const {
  const int process = getpid();
  AtomicFile file(path);
  file.write("{\"traceEvents\":[\n");
  for (size_t index = 0; index < events_.size(); ++index)
    file.write(records_of(events_[index], index, process));
  file.write(text(R"({"name":"process_name","ph":"M","pid":)", process, R"(,"args":{"name":"libmx"}}],)",
                  "\n", R"("displayTimeUnit":"ms","otherData":{"version":1,"dropped_events":)",
                  dropped_events_, "}}\n"));
  file.commit();
}

}  // namespace mx::profiler
