#pragma once

#include <cstdint>
#include <string>

namespace mx::profiler {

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

}  // namespace mx::profiler
