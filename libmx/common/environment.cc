#include "mx/common/environment.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "mx/common/error.h"
#include "mx/common/parse.h"

namespace mx {
namespace {

using Choices = std::initializer_list<std::string_view>;

constinit thread_local const Settings* fresh_settings = nullptr;

void check_choice(const char* name, std::string_view word, Choices choices) {
  if (std::ranges::find(choices, word) != choices.end()) return;
  std::string listed;
  for (const std::string_view choice : choices) listed += text(listed.empty() ? "" : " or ", choice);
  fail(name, " has '", word, "'; it must be ", listed);
}

/// The first choice is the default.
std::string environment_choice(const char* name, Choices choices) {
  std::string word = environment_text(name);
  if (word.empty()) word = *choices.begin();
  check_choice(name, word, choices);
  return word;
}

std::vector<std::string> disabled_features() {
  std::vector<std::string> features;
  std::istringstream list(environment_text("MX_DISABLE"));
  for (std::string item; std::getline(list, item, ',');) {
    if (trim(item).empty()) continue;
    check_choice("MX_DISABLE", features.emplace_back(trim(item)),
                 {"winograd", "affinity", "layout", "duplicates", "patterns", "integers", "fusion",
                  "attention", "concat", "recompute", "constants", "bands", "memory_reuse"});
  }
  return features;
}

int64_t cache_bytes() {
  constexpr int64_t most = int64_t{1} << 40;
  const int64_t megabytes = environment_integer("MX_MEMORY_CACHE_MB", 256);
  require(megabytes >= 0, "MX_MEMORY_CACHE_MB must not be negative");
  return std::min(megabytes, most) << 20;
}

int64_t training_bulk_size() {
  if (environment_integer("MXNET_EXEC_BULK_EXEC_TRAIN", 1) == 0) return 1;
  return std::max<int64_t>(0, environment_integer("MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN", 0));
}

}  // namespace

Settings Settings::from_environment() {
  return {.disabled = disabled_features(),
          .max_instruction_set = environment_choice("MX_MAX_ISA", {"avx512", "avx2", "baseline"}),
          .infers_in_bfloat16 =
              environment_choice("MX_INFERENCE_PRECISION", {"float32", "bfloat16"}) == "bfloat16",
          .training_steps_per_task = training_bulk_size(),
          .memory_cache_bytes = cache_bytes(),
          .reports_storage_fallback = environment_integer("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", 1) != 0};
}

const Settings& settings() {
  if (fresh_settings != nullptr) return *fresh_settings;
  // Never destroyed: exit handlers may compute.
  static const Settings* const of_process = new Settings(Settings::from_environment());
  return *of_process;
}

bool is_disabled(const char* feature) {
  const std::vector<std::string>& disabled = settings().disabled;
  return std::find(disabled.begin(), disabled.end(), feature) != disabled.end();
}

FreshSettings::FreshSettings() : outer_(std::exchange(fresh_settings, &settings_)) {}

FreshSettings::~FreshSettings() { fresh_settings = outer_; }

std::string environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int64_t environment_integer(const char* name, int64_t fallback) {
  const std::string value = environment_text(name);
  if (value.empty()) return fallback;
  return at_place([&] { return text("environment variable ", name); }, [&] { return parse_integer(value); });
}

}  // namespace mx
