#pragma once

#include <cstdint>
#include <string>

namespace mx {

/// The value of an environment variable; empty if it is not set.
std::string environment_text(const char* name);

/// An integer from the environment, or `fallback` if it is not set. Fails on anything else.
int64_t environment_integer(const char* name, int64_t fallback);

/// Whether `feature` is in the comma-separated list MX_DISABLE.
bool is_disabled(const char* feature);

}  // namespace mx
