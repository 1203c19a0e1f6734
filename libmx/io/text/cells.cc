#include "text/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <string>

#include "mx/common/text.h"

namespace mx::io {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";
constexpr std::string_view minus_sign = "\xE2\x88\x92";
// Files that were joined have one at the start of each part.
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_space(char c) { return c == ' ' || c == '\t'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
bool is_quote(char c) { return c == '"' || c == '\''; }

std::string_view without_padding(std::string_view cell) {
  while (!cell.empty() && !(is_digit(cell.front()) && is_digit(cell.back()))) {
    if (is_space(cell.front())) {
      cell.remove_prefix(1);
    } else if (is_space(cell.back())) {
      cell.remove_suffix(1);
    } else if (cell.starts_with(no_break_space)) {
      cell.remove_prefix(no_break_space.size());
    } else if (cell.ends_with(no_break_space)) {
      cell.remove_suffix(no_break_space.size());
    } else if (cell.starts_with(byte_order_mark)) {
      cell.remove_prefix(byte_order_mark.size());
    } else {
      break;
    }
  }
  return cell;
}

template <class Number>
std::optional<Number> parse_all(std::string_view source) {
  if (source.starts_with('+') && !source.starts_with("+-")) source.remove_prefix(1);
  Number number{};
  const auto [end, problem] = std::from_chars(source.begin(), source.end(), number);
  if (end != source.end()) return std::nullopt;
  if constexpr (std::is_floating_point_v<Number>) {
    // from_chars does not tell on which side the number is out of range.
    if (problem == std::errc::result_out_of_range) {
      static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
      return strtod_l(std::string(source).c_str(), nullptr, plain);
    }
  }
  return problem == std::errc() ? std::optional(number) : std::nullopt;
}

}  // namespace

void split_cells(std::string_view line, char delimiter, Cells& cells) {
  cells.clear();
  for (size_t at = 0; at < line.size(); ++at) {
    while (at < line.size() && is_space(line[at]) && (delimiter != '\t' || line[at] == ' ')) ++at;
    const size_t start = at;
    if (at < line.size() && is_quote(line[at])) {
      if (const size_t closing = line.find(line[at], at + 1); closing != std::string_view::npos) at = closing;
    }
    const std::string_view rest = line.substr(at);
    at += (delimiter == ' ' ? std::ranges::find_if(rest, is_space) : std::ranges::find(rest, delimiter)) -
          rest.begin();
    std::string_view cell = without_padding(line.substr(start, at - start));
    if (cell.size() >= 2 && is_quote(cell.front()) && cell.back() == cell.front())
      cell = without_padding(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

std::optional<double> number_in(std::string_view cell) {
  if (const std::optional<double> plain = parse_all<double>(cell)) return plain;
  std::string spelling(cell);
  if (cell.starts_with(minus_sign)) spelling.replace(0, minus_sign.size(), 1, '-');
  if (const size_t comma = spelling.find(','); comma != std::string::npos && is_digit(spelling[comma + 1]))
    spelling[comma] = '.';
  return parse_all<double>(spelling);
}

std::optional<int64_t> integer_in(std::string_view cell) { return parse_all<int64_t>(cell); }

std::optional<int64_t> whole_number_in(std::string_view cell) {
  const size_t last = cell.find_last_not_of('0');
  if (last != std::string_view::npos && (cell[last] == '.' || cell[last] == ',')) cell = cell.substr(0, last);
  return cell.starts_with(minus_sign) ? integer_in(text("-", cell.substr(minus_sign.size())))
                                      : integer_in(cell);
}

bool may_group_thousands(std::string_view number) {
  number.remove_prefix(std::ranges::find_if(number, is_digit) - number.begin());
  const size_t comma = number.find(',');
  return comma <= 3 && number[0] != '0' && number.size() == comma + 4 &&
         std::ranges::all_of(number.substr(comma + 1), is_digit);
}

bool is_value_in_words(std::string_view cell) {
  constexpr std::array<std::string_view, 15> spellings = {"na",   "n/a",     "#n/a",    "<na>",      "null",
                                                          "none", "missing", "unknown", "undefined", "?",
                                                          "-",    "true",    "false",   "yes",       "no"};
  const auto is_spelt = [&](std::string_view word) {
    return std::ranges::equal(cell, word, {}, [](char c) { return is_letter(c) ? c | 0x20 : c; });
  };
  const bool is_spreadsheet_error = cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'));
  return is_spreadsheet_error || std::ranges::any_of(spellings, is_spelt);
}

// Beyond ASCII, a letter is not told from a currency or a sign, so with digits after it that is no name.
bool is_word(std::string_view cell) {
  if (cell >= "０" && cell < "：") return false;  // it starts with a full-width digit
  const auto first = std::ranges::find_if(cell, [](char c) { return is_letter(c) || is_digit(c); });
  if (first == cell.end()) return std::ranges::any_of(cell, [](char c) { return (c & 0x80) != 0; });
  return is_letter(*first) && !number_in(cell) && !is_value_in_words(cell);
}

std::string quoted(std::string_view cell) {
  constexpr size_t longest = 40;
  std::string shown = valid_utf8(cell.substr(0, longest));
  std::ranges::replace(shown, '\0', '?');
  return text("'", shown, cell.size() > longest ? "...'" : "'");
}

}  // namespace mx::io
