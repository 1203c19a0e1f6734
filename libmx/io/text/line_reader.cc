#include "text/line_reader.h"

#include <algorithm>
#include <utility>

#include "mx/common/file.h"

namespace mx::io {
namespace {

void append_utf8(std::string& out, uint32_t code) {
  const int tail = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  const uint32_t lead = tail == 0 ? 0 : 0xFF80U >> tail;
  out += static_cast<char>(lead | (code >> (6 * tail)));
  for (int part = tail - 1; part >= 0; --part) out += static_cast<char>(0x80 | ((code >> (6 * part)) & 0x3F));
}

// Short stretches keep a file with one kind of line end from being searched to its end for the other.
size_t find_line_end(std::string_view content, size_t from) {
  constexpr size_t stretch = 512;
  for (; from < content.size(); from += stretch) {
    const std::string_view part = content.substr(from, stretch);
    if (const size_t end = std::min(part.find('\n'), part.find('\r')); end != std::string_view::npos)
      return from + end;
  }
  return content.size();
}

}  // namespace

LineReader::LineReader(const std::string& path) : stream_(path) {
  stream_.append_to(buffer_);
  if (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF")) {
    encoding_ = buffer_[0] == '\xFF' ? Encoding::utf16_little : Encoding::utf16_big;
    utf16_ = std::exchange(buffer_, {});
    convert_utf16();
  }
  if (buffer_.starts_with("\xEF\xBB\xBF")) start_ = 3;
  const std::string_view guess = guess_content(buffer_);
  const bool is_binary = buffer_.find('\0') < 1024;
  if (is_binary || buffer_.starts_with("version https://git-lfs") || buffer_.starts_with("<!") ||
      buffer_.starts_with("<html"))
    fail(path, " is not a table in UTF-8 text", guess.empty() ? "" : "; it seems to be ", guess);
}

void LineReader::convert_utf16() {
  const size_t high = encoding_ == Encoding::utf16_little ? 1 : 0;
  const auto unit = [&](size_t at) {
    return (uint32_t{static_cast<uint8_t>(utf16_[at + high])} << 8) |
           static_cast<uint8_t>(utf16_[at + 1 - high]);
  };
  size_t at = 0;
  for (; at + 2 <= utf16_.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800) {  // the first of a pair
      if (at + 4 > utf16_.size()) break;
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(buffer_, code);
  }
  utf16_.erase(0, at);
}

bool LineReader::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  if (encoding_ == Encoding::utf8) return stream_.append_to(buffer_);
  if (!stream_.append_to(utf16_)) {
    require(utf16_.empty(), path(), ", line ", number_ + 1, ": the file ends within a character");
    return false;
  }
  convert_utf16();
  return true;
}

bool LineReader::next(std::string_view& line) {
  size_t length = 0;
  while (true) {
    if (start_ < buffer_.size() && std::exchange(follows_return_, false) && buffer_[start_] == '\n') ++start_;
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    length = find_line_end(rest, length);
    require(length <= longest_line, path(), ", line ", number_ + 1, ": a line may have at most ",
            longest_line >> 20, " MiB");
    if (length < rest.size() || !read_more()) break;
  }
  if (start_ == buffer_.size()) return false;
  line = std::string_view(buffer_).substr(start_, length);
  start_ += length;
  if (start_ < buffer_.size()) follows_return_ = buffer_[start_++] == '\r';
  ++number_;
  return true;
}

}  // namespace mx::io
