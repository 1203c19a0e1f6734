#pragma once

#include <map>

#include "event.h"
#include "mx/profiler/profiler.h"

namespace mx::profiler {

/// Sums over events, by section, category and name.
class Statistics {
 public:
  /// `call` is what a kernel belongs to.
  void add(const Event& event, const Call& call);
  std::string report(Format format, SortKey key, bool is_ascending);

  enum class Section : uint8_t { time, memory, counters };

  struct Row {
    int64_t count = 0;
    double total = 0;
    double least = 0;
    double most = 0;
    bool has_bytes = false;
    int64_t output_bytes = 0;   ///< The most that one call wrote.
    int64_t scratch_bytes = 0;  ///< The most that one call took while it ran.
  };
  using Rows = std::map<std::string, Row>;

 private:
  /// A call of which more kernels may still come.
  struct OpenCall {
    std::string_view category;
    std::string name;
    std::string layer;
    int64_t duration = 0;
    int64_t output_bytes = 0;
    int64_t scratch_bytes = 0;
  };

  Row& add_sample(Section section, std::string_view category, std::string_view name, double sample);
  void close_calls();

  std::map<Section, std::map<std::string, Rows>> sections_;
  std::map<std::pair<uint64_t, uint64_t>, OpenCall> open_calls_;
};

}  // namespace mx::profiler
