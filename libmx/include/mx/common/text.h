#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mx {

/// Overloads of `append_text` make a type printable by `text`, `fail` and `require`.
void append_text(std::string& out, std::string_view part);
void append_text(std::string& out, double number);
void append_text(std::string& out, float number);
void append_integer(std::string& out, int64_t number);

template <std::integral Integer>
void append_text(std::string& out, Integer number) {
  append_integer(out, static_cast<int64_t>(number));
}

template <class T>
void append_text(std::string& out, const std::optional<T>& value) {
  if (value) {
    append_text(out, *value);
  } else {
    out += "None";
  }
}

/// Appends `items` as a tuple: "(1, 2)".
template <class Items>
void append_tuple(std::string& out, const Items& items) {
  out += '(';
  std::string_view separator;
  for (const auto& item : items) {
    out += separator;
    append_text(out, item);
    separator = ", ";
  }
  out += ')';
}

template <class T>
void append_text(std::string& out, const std::vector<T>& items) {
  append_tuple(out, items);
}

/// A borrowed value that can be printed. It keeps the code for each combination of parts small.
class TextPart {
 public:
  template <class T>
  explicit TextPart(const T& value) : value_(&value), append_(append<T>) {}
  explicit TextPart(const char* characters);

  void append_to(std::string& out) const { append_(out, value_); }

 private:
  template <class T>
  static void append(std::string& out, const void* value) {
    append_text(out, *static_cast<const T*>(value));
  }

  const void* value_;
  void (*append_)(std::string& out, const void* value);
};

std::string join_parts(std::initializer_list<TextPart> parts);

/// The parts, printed one after another.
template <class... Parts>
std::string text(const Parts&... parts) {
  return join_parts({TextPart(parts)...});
}

/// "a, b, c", cut short after a few names so that a message stays readable.
std::string name_list(std::span<const std::string> names);

/// `source` without white space at either end.
std::string_view trim(std::string_view source);

/// `source` with each byte that is not part of valid UTF-8 replaced by a question mark.
std::string valid_utf8(std::string_view source);

}  // namespace mx
