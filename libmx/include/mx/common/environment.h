#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mx {

/// What the environment variables ask for; docs/settings.md describes them.
struct Settings {
  /// Fails on a value that means nothing.
  static Settings from_environment();

  std::vector<std::string> disabled;
  std::string max_instruction_set;
  bool infers_in_bfloat16 = false;
  int64_t training_steps_per_task = 0;  ///< 0 for no bound.
  int64_t memory_cache_bytes = 0;
  bool reports_storage_fallback = true;
};

/// Those of the process, which are read on first use; inside a FreshSettings, that one's.
const Settings& settings();

/// Whether `feature` is in the comma-separated list MX_DISABLE.
bool is_disabled(const char* feature);

/// Reads the settings anew for this thread and scope, so that each graph can be compiled with its own.
class FreshSettings {
 public:
  FreshSettings();
  ~FreshSettings();
  FreshSettings(const FreshSettings&) = delete;
  FreshSettings& operator=(const FreshSettings&) = delete;

 private:
  Settings settings_ = Settings::from_environment();
  const Settings* outer_;
};

/// The value of an environment variable; empty if it is not set. This and the next are for one-time set-up.
std::string environment_text(const char* name);

/// An integer from the environment, or `fallback` if it is not set. Fails on anything else.
int64_t environment_integer(const char* name, int64_t fallback);

}  // namespace mx
