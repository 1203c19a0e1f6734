#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "mx/common/shape.h"

/// \file
/// Values as bindings spell them in attributes. Each function fails, saying what it expected.

namespace mx {

bool parse_bool(std::string_view source);
/// Accepts Python 2's "2L".
int64_t parse_integer(std::string_view source);
/// Accepts "1f", "inf" and "nan".
double parse_real(std::string_view source);
/// The items of "(1, 2)", "[1,2]", "(1,)" or a bare "1". "None" has no items.
std::vector<std::string_view> split_tuple(std::string_view source);
Dims parse_dims(std::string_view source);
bool is_none(std::string_view source);

}  // namespace mx
