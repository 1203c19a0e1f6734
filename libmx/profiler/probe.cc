#include <array>

#include "event.h"
#include "mx/common/error.h"
#include "mx/profiler/profiler.h"

namespace mx::profiler {
namespace {

bool is_span(Probe::Kind kind) { return kind != Probe::Kind::domain && kind != Probe::Kind::counter; }

void record_if_running(const Event& event) {
  if (records(Subject::probes)) record(event);
}

}  // namespace

Probe::Probe(Kind kind, const Probe* domain, std::string name)
    : kind_(kind), category_(domain == nullptr ? "event" : domain->name_), name_(std::move(name)) {
  if (domain != nullptr) domain->require_kind(domain->kind_ == Kind::domain, "a domain");
  if (kind == Kind::frame) category_ += ",frame";
}

void Probe::require_kind(bool fits, const char* expected) const {
  constexpr std::array<const char*, 5> kinds = {"a domain", "a task", "a frame", "an event", "a counter"};
  require(fits, "'", name_, "' is ", kinds[static_cast<size_t>(kind_)], ", but this needs ", expected);
}

void Probe::start() {
  require_kind(is_span(kind_), "a task, a frame or an event");
  value_ = now();
}

void Probe::stop() {
  require_kind(is_span(kind_), "a task, a frame or an event");
  const int64_t start = value_.exchange(0);
  require(start != 0, "'", name_, "' cannot stop, because it has not been started");
  record_if_running({Event::Kind::span, category_, name_, start, now() - start});
}

void Probe::set(int64_t value) {
  require_kind(kind_ == Kind::counter, "a counter");
  value_ = value;
  record_if_running({Event::Kind::counter, category_, name_, now(), 0, value});
}

void Probe::adjust(int64_t change) {
  require_kind(kind_ == Kind::counter, "a counter");
  record_if_running({Event::Kind::counter, category_, name_, now(), 0, value_ += change});
}

void Probe::mark(const std::string& name, const std::string& scope) const {
  require_kind(kind_ == Kind::domain, "a domain");
  require(
      scope == "global" || scope == "process" || scope == "thread" || scope == "task" || scope == "marker",
      "the scope of a marker must be global, process, thread, task or marker, not '", scope, "'");
  // Traces know no scope below the thread.
  const std::string letter = scope == "marker" ? "t" : scope.substr(0, 1);
  record_if_running({Event::Kind::marker, name_ + ",instant_marker", name, now(), 0, 0, 0, letter});
}

}  // namespace mx::profiler
