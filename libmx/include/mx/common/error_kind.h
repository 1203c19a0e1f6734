#pragma once

#include <array>
#include <string_view>

/// \file
/// Parts of a message that choose the class of a binding's exception:
///
///     require(index < size, index_error, "index ", index, " is out of range");
///
/// A kind travels in the text, so it survives whatever prefixes, stores or sends a message. The C boundary
/// moves it to the front. It starts with a byte that UTF-8 never uses, so no user's text is taken for one.
/// In MXNet's frontend these classes are no MXNetError: give a kind only where MXNet or NumPy does.

namespace mx {

inline constexpr std::string_view index_error = "\xFFIndexError: ";
inline constexpr std::string_view type_error = "\xFFTypeError: ";
inline constexpr std::string_view value_error = "\xFFValueError: ";

inline constexpr std::array error_kinds = {index_error, type_error, value_error};

}  // namespace mx
