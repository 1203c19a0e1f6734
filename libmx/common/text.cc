#include "mx/common/text.h"

#include <array>
#include <charconv>

namespace mx {
namespace {

// The shortest text that reads back as the same number.
template <class Number>
void append_number(std::string& out, Number number) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

// The length of the UTF-8 sequence at the start of `source`, or 0 if it is not valid.
size_t sequence_length(std::string_view source) {
  const auto byte = [&](size_t index) { return static_cast<unsigned char>(source[index]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  if (source.size() < length) return 0;
  unsigned code = lead & (0x7FU >> length);
  for (size_t index = 1; index < length; ++index) {
    if ((byte(index) & 0xC0) != 0x80) return 0;
    code = (code << 6) | (byte(index) & 0x3F);
  }
  const bool is_overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return is_overlong || is_surrogate || code > 0x10FFFF ? 0 : length;
}

}  // namespace

void append_text(std::string& out, std::string_view part) { out += part; }
void append_text(std::string& out, double number) { append_number(out, number); }
void append_text(std::string& out, float number) { append_number(out, number); }
void append_integer(std::string& out, int64_t number) { append_number(out, number); }

TextPart::TextPart(const char* characters)
    : value_(characters),
      append_([](std::string& out, const void* value) { out += static_cast<const char*>(value); }) {}

std::string join_parts(std::initializer_list<TextPart> parts) {
  std::string out;
  for (const TextPart& part : parts) part.append_to(out);
  return out;
}

std::string name_list(std::span<const std::string> names) {
  constexpr size_t most = 16;
  std::string out;
  for (size_t index = 0; index < names.size(); ++index) {
    if (index == most) return text(out, " and ", names.size() - most, " more");
    if (index > 0) out += ", ";
    out += names[index];
  }
  return names.empty() ? "none" : out;
}

std::string_view trim(std::string_view source) {
  constexpr std::string_view space = " \t\r\n";
  const size_t first = source.find_first_not_of(space);
  if (first == std::string_view::npos) return {};
  return source.substr(first, source.find_last_not_of(space) - first + 1);
}

std::string valid_utf8(std::string_view source) {
  std::string out;
  while (!source.empty()) {
    const size_t length = sequence_length(source);
    out += length == 0 ? "?" : source.substr(0, length);
    source.remove_prefix(length == 0 ? 1 : length);
  }
  return out;
}

}  // namespace mx
