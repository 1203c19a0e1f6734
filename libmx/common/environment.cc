#include "mx/common/environment.h"

#include <cstdlib>

#include "mx/common/error.h"
#include "mx/common/parse.h"

namespace mx {

std::string environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int64_t environment_integer(const char* name, int64_t fallback) {
  const std::string value = environment_text(name);
  if (value.empty()) return fallback;
  return at_place([&] { return text("environment variable ", name); }, [&] { return parse_integer(value); });
}

bool is_disabled(const char* feature) {
  const std::string list = "(" + environment_text("MX_DISABLE") + ")";
  const std::vector<std::string_view> features = split_tuple(list);
  return std::find(features.begin(), features.end(), feature) != features.end();
}

}  // namespace mx
