#pragma once

#include <cstdint>

namespace mx {

/// What to do with the gradient of an input, numbered as in the C ABI.
enum class GradRequest : uint8_t { null = 0, write = 1, add = 3 };

}  // namespace mx
