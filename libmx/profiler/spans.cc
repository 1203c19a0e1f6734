#include "mx/profiler/spans.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "event.h"
#include "mx/common/fork.h"
#include "mx/common/text.h"

namespace mx::profiler {
namespace {

thread_local const Call* innermost_call = nullptr;

// What this thread has taken from the pool since its kernel started, now and at most.
thread_local int64_t taken_bytes = 0;
thread_local int64_t most_taken_bytes = 0;

constexpr std::string_view custom_category = "Custom Operator";
thread_local const std::string* innermost_custom = nullptr;

// Queued kernels refer to the name, so it is kept for ever.
std::string_view name_within_custom(std::string_view name, bool is_backward) {
  static Mutex mutex;
  static auto* const names = new std::set<std::string>;
  std::string whole = text(*innermost_custom, "::", is_backward ? "_backward_" : "", name);
  const std::lock_guard lock(mutex);
  return *names->insert(std::move(whole)).first;
}

}  // namespace

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t new_number() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

void CallScope::enter(const Call& call) {
  call_ = innermost_custom == nullptr
              ? call
              : Call{call.number, call.part, name_within_custom(call.name, call.is_backward)};
  outer_ = std::exchange(innermost_call, &call_);
}

void CallScope::leave() { innermost_call = outer_; }

Call CallScope::current(std::string_view name) {
  return innermost_call == nullptr ? Call{new_number(), 0, name} : *innermost_call;
}

Call layer_call(std::string_view place, bool is_backward, uint64_t pass) {
  if (pass == 0) return {};
  // A place is "layer (Operator)", or one word for steps that belong to no layer.
  std::string_view name = place;
  if (const size_t bracket = place.rfind('('); bracket != std::string_view::npos && place.ends_with(')'))
    name = place.substr(bracket + 1, place.size() - bracket - 2);
  return {pass, std::hash<std::string_view>()(place), name, place, is_backward};
}

void KernelSpan::start() {
  ++open_kernel_spans;
  taken_bytes = most_taken_bytes = 0;
  start_ = now();
}

void KernelSpan::finish() const noexcept {
  const bool is_within_custom = call_.name.find("::") != std::string_view::npos;
  Event event{Event::Kind::kernel,
              is_within_custom ? custom_category : "operator",
              {},
              start_,
              now() - start_,
              0,
              most_taken_bytes,
              kernel_};
  --open_kernel_spans;
  for (const View& output : outputs_) event.value += static_cast<int64_t>(output.bytes());
  try {
    const std::string name = text(call_.is_backward ? "_backward_" : "", call_.name);
    const std::string layer = text(call_.layer, call_.is_backward && !call_.layer.empty() ? " backward" : "");
    event.name = name;
    event.layer = layer;
    record(event, call_);
  } catch (const std::bad_alloc&) {
    return;
  }
  dump_if_due();
}

CustomSpan::CustomSpan(std::string name) : name_(std::move(name)), outer_(innermost_custom) {
  if (records(Subject::imperative) || records(Subject::symbolic)) {
    own_code_ = name_ + "::pure_python";
    start_ = now();
  }
  innermost_custom = &name_;
}

CustomSpan::~CustomSpan() {
  innermost_custom = outer_;
  if (start_ != 0) record({Event::Kind::function, custom_category, own_code_, start_, now() - start_});
}

void ApiSpan::finish() const noexcept {
  const std::string_view name = function_;
  // Helpers that several entry points share have no name that a user knows.
  if (records(Subject::api) && (name.starts_with("MX") || name.starts_with("NN")))
    record({Event::Kind::function, "MXNET_C_API", name, start_, now() - start_});
}

void record_memory(size_t used_bytes, int64_t change) noexcept {
  taken_bytes += change;
  most_taken_bytes = std::max(most_taken_bytes, taken_bytes);
  if (records(Subject::memory))
    record(
        {Event::Kind::memory, "Device Storage", "Memory: cpu/0", now(), 0, static_cast<int64_t>(used_bytes)});
}

}  // namespace mx::profiler
