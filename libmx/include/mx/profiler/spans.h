#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "mx/common/tensor.h"

/// \file
/// How the library tells the profiler what it does. While the profiler is off, each costs one test.

namespace mx::profiler {

/// What can be recorded, as bits.
enum class Subject : uint8_t { imperative = 1, symbolic = 2, memory = 4, api = 8, probes = 16 };

/// The subjects that are being recorded now.
inline std::atomic<uint8_t> recorded_subjects = 0;

inline bool records(Subject subject) {
  return (recorded_subjects.load(std::memory_order_relaxed) & static_cast<uint8_t>(subject)) != 0;
}

/// Nanoseconds on a steady clock.
int64_t now();
/// A number above zero that is never given again.
uint64_t new_number();

/// One use of an operator, which may take several kernels. Whether they are recorded is settled when they are
/// pushed, so that the profile holds just what was asked for while the profiler ran.
struct Call {
  uint64_t number = 0;  ///< Of an eager call or a program's pass. Zero if the call is not recorded.
  uint64_t part = 0;    ///< Tells apart the calls that share a number.
  std::string_view name;
  std::string_view layer;  ///< As in "conv1 (Convolution)"; empty for an eager call.
  bool is_backward = false;
};

/// Makes the kernels that this thread pushes meanwhile count as one eager call. `name` must live for ever.
class CallScope {
 public:
  explicit CallScope(std::string_view name) {
    if (records(Subject::imperative)) enter({new_number(), 0, name});
  }
  /// For the gradient of the call `forward_number`, in its backward pass number `pass`, counted from one.
  CallScope(std::string_view name, uint64_t forward_number, uint64_t pass) {
    if (records(Subject::imperative))
      enter({forward_number == 0 ? new_number() : forward_number, pass, name, {}, true});
  }
  ~CallScope() {
    if (call_.number != 0) leave();
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;

  /// The call of this thread's innermost scope; outside of any, a new one of that name.
  static Call current(std::string_view name);

 private:
  void enter(const Call& call);
  void leave();

  Call call_;
  const Call* outer_ = nullptr;
};

/// What a kernel that is pushed now belongs to.
inline Call current_call(std::string_view name) {
  return records(Subject::imperative) ? CallScope::current(name) : Call();
}

/// The number for a program's forward or backward pass; zero if it is not to be recorded.
inline uint64_t start_pass() { return records(Subject::symbolic) ? new_number() : 0; }

/// The call that the steps from `place` make up in that pass.
Call layer_call(std::string_view place, bool is_backward, uint64_t pass);

/// Records a kernel that runs on this thread for as long as the object lives.
class KernelSpan {
 public:
  KernelSpan(const Call& call, std::string_view kernel, std::span<const View> outputs)
      : call_(call), kernel_(kernel), outputs_(outputs) {
    if (call_.number != 0) start();
  }
  ~KernelSpan() {
    if (call_.number != 0) finish();
  }
  KernelSpan(const KernelSpan&) = delete;
  KernelSpan& operator=(const KernelSpan&) = delete;

 private:
  void start();
  void finish() const noexcept;

  Call call_;
  std::string_view kernel_;
  std::span<const View> outputs_;
  int64_t start_ = 0;
};

/// Records the host's code for a Custom operator as "NAME::pure_python", and each operator that this thread
/// calls meanwhile as "NAME::OPERATOR", in a section of their own.
class CustomSpan {
 public:
  explicit CustomSpan(std::string name);
  ~CustomSpan();
  CustomSpan(const CustomSpan&) = delete;
  CustomSpan& operator=(const CustomSpan&) = delete;

 private:
  std::string name_;
  const std::string* outer_;
  std::string own_code_;
  int64_t start_ = 0;  // zero if it is not recorded
};

/// Records a function of the C ABI.
class ApiSpan {
 public:
  explicit ApiSpan(const char* function) : function_(function), start_(records(Subject::api) ? now() : 0) {}
  ~ApiSpan() {
    if (start_ != 0) finish();
  }
  ApiSpan(const ApiSpan&) = delete;
  ApiSpan& operator=(const ApiSpan&) = delete;

 private:
  void finish() const noexcept;

  const char* function_;
  int64_t start_;
};

/// The kernels that are being recorded right now, even if the profiler has stopped since they were pushed.
inline std::atomic<int> open_kernel_spans = 0;

void record_memory(size_t used_bytes, int64_t change) noexcept;

/// Tells that this thread has changed the memory in use by `change`, to `used_bytes`.
inline void note_memory(size_t used_bytes, int64_t change) {
  if (records(Subject::memory) || open_kernel_spans.load(std::memory_order_relaxed) > 0)
    record_memory(used_bytes, change);
}

}  // namespace mx::profiler
