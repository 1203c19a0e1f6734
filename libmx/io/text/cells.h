#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// \file
/// Cells of delimited text, and the numbers in them.

namespace mx::io {

using Cells = std::vector<std::string_view>;

/// Splits `line` into cells without their quotes and padding, and drops empty ones at the end.
/// The delimiter ' ' stands for any run of spaces and tabs.
void split_cells(std::string_view line, char delimiter, Cells& cells);

/// The number in `cell`, with a point or a comma as its decimal mark. One that is too small for a double
/// is zero, and one that is too large infinite.
std::optional<double> number_in(std::string_view cell);
/// The same for plain digits, which a double may not hold.
std::optional<int64_t> integer_in(std::string_view cell);
/// The same, where zeros may follow a decimal mark.
std::optional<int64_t> whole_number_in(std::string_view cell);

/// Whether the comma of a number such as "1,234" may separate thousands.
bool may_group_thousands(std::string_view number);

/// Whether `cell` reads as a name: neither as a number, a spoilt number, nor a word that stands for a value.
bool is_word(std::string_view cell);
/// Whether it is one of the usual ways to write a truth value, or to say that there is no value.
bool is_value_in_words(std::string_view cell);

/// `cell` in quotes, cut short and made fit for a message.
std::string quoted(std::string_view cell);

}  // namespace mx::io
