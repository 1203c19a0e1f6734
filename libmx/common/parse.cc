#include "mx/common/parse.h"

#include <cctype>
#include <charconv>
#include <memory>

#include "mx/common/error.h"

namespace mx {
namespace {

// from_chars ignores the locale, which the host program may have set to decimal commas.
template <class Number>
Number parse_number(std::string_view source, std::string_view suffix, std::string_view expected) {
  std::string_view digits = trim(source);
  // Inside a tuple, NumPy 2 prints its scalars as np.int64(3), and MXNet's Python package passes that on.
  if (const size_t open = digits.find('(');
      digits.starts_with("np.") && digits.ends_with(')') && open != digits.npos)
    digits = digits.substr(open + 1, digits.size() - open - 2);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number number{};
  const char* end = std::to_address(digits.end());
  const auto [stop, status] = std::from_chars(std::to_address(digits.begin()), end, number);
  require(status != std::errc::result_out_of_range, "'", source, "' is out of range");
  const std::string_view rest(stop, end);
  require(status == std::errc() && (rest.empty() || rest == suffix), "expected ", expected, ", not '", source,
          "'");
  return number;
}

}  // namespace

bool parse_bool(std::string_view source) {
  std::string word(trim(source));
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (word == "true" || word == "1") return true;
  require(word == "false" || word == "0", "expected true or false, not '", source, "'");
  return false;
}

int64_t parse_integer(std::string_view source) { return parse_number<int64_t>(source, "L", "an integer"); }

double parse_real(std::string_view source) { return parse_number<double>(source, "f", "a number"); }

bool is_none(std::string_view source) { return trim(source) == "None"; }

std::vector<std::string_view> split_tuple(std::string_view source) {
  std::string_view rest = trim(source);
  if (is_none(rest)) return {};
  if (!rest.starts_with('(') && !rest.starts_with('[')) return {rest};
  require(rest.ends_with(')') || rest.ends_with(']'), "expected a tuple such as (3, 3), not '", source, "'");
  rest = trim(rest.substr(1, rest.size() - 2));
  std::vector<std::string_view> items;
  while (!rest.empty()) {
    const size_t comma = rest.find(',');
    items.push_back(trim(rest.substr(0, comma)));
    rest = comma == std::string_view::npos ? "" : trim(rest.substr(comma + 1));
  }
  return items;
}

Dims parse_dims(std::string_view source) {
  Dims dims;
  try {
    for (const std::string_view item : split_tuple(source)) dims.push_back(parse_integer(item));
  } catch (const Error&) {
    fail("expected a tuple of integers such as (3, 3), not '", source, "'");
  }
  return dims;
}

}  // namespace mx
