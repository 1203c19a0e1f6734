#pragma once

#include <string>
#include <string_view>

namespace mx {

/// `source` as a JSON string, with its quotes. A byte that is not UTF-8 becomes a question mark.
std::string json_string(std::string_view source);

}  // namespace mx
