#include "json_document.h"

#include <istream>

#include "mx/common/error.h"
#include "mx/common/file.h"

namespace mx {
namespace {

constexpr int deepest_json = 128;

// Before parsing, since each bracket would cost a hundred bytes of memory.
void check_nesting(std::string_view source) {
  int depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < source.size() && depth >= 0; ++at) {
    const char letter = source[at];
    if (letter == '\\') ++at;
    if (letter == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if (letter == '[' || letter == '{') ++depth;
    require(depth <= deepest_json, "this is not a symbol: it is nested more than ", deepest_json, " deep");
  }
}

class ViewBuffer : public std::streambuf {
 public:
  explicit ViewBuffer(std::string_view source) {
    char* start = const_cast<char*>(source.data());
    setg(start, start, start + source.size());
  }

  std::string_view rest() const { return {gptr(), egptr()}; }
};

void dismantle(nlohmann::json& value) {
  if (!value.is_structured()) return;
  for (nlohmann::json& item : value) dismantle(item);
  value.clear();
}

}  // namespace

// This delegates, so that the destructor also sees a half-built tree.
JsonDocument::JsonDocument(std::string_view source) : JsonDocument() {
  const std::string_view guess = guess_content(source);
  require(guess.empty() || guess == "JSON", "this is not symbol JSON; it seems to be ", guess);
  check_nesting(source);
  ViewBuffer buffer(source);
  try {
    std::istream stream(&buffer);
    stream >> root_;  // unlike `parse`, this builds the tree in place
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail("this is not valid JSON:", reason.substr(reason.find(']') + 1, 300));
  }
  const std::string_view rest = buffer.rest().substr(0, buffer.rest().find('\0'));
  require(trim(rest).empty(), "this is not valid JSON: more text follows at byte ",
          source.size() - buffer.rest().size());
}

// NOLINTNEXTLINE(bugprone-exception-escape): iterators throw only if they are misused
JsonDocument::~JsonDocument() { dismantle(root_); }

}  // namespace mx
