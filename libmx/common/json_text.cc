#include "mx/common/json_text.h"

#include "mx/common/text.h"

namespace mx {

// Text outside ASCII stays raw UTF-8, since MXNet rejects \u escapes.
std::string json_string(std::string_view source) {
  constexpr std::string_view special = "\"\\\n\r\t";
  constexpr std::string_view escaped = "\"\\nrt";
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out = "\"";
  for (const char letter : valid_utf8(source)) {
    if (const size_t index = special.find(letter); index != std::string_view::npos) {
      out += {'\\', escaped[index]};
    } else if (static_cast<unsigned char>(letter) < ' ') {
      out += {'\\', 'u', '0', '0', hex[letter / 16], hex[letter % 16]};
    } else {
      out += letter;
    }
  }
  return out + '"';
}

}  // namespace mx
