#include "text/line_reader.h"

#include <algorithm>
#include <utility>

#include "mx/common/file.h"

namespace mx::io {
namespace {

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

LineReader::LineReader(std::shared_ptr<const InputFile> file) : stream_(std::move(file)) {
  read_more();
  if (buffer_.find('\0') >= 1024) return;
  const std::string_view guess = guess_content(buffer_);
  fail(path(), " is neither UTF-8 text nor UTF-16 with a byte-order mark",
       guess.empty() ? "" : "; it seems to be ", guess);
}

bool LineReader::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t before = buffer_.size();
  std::string block;
  const bool has_block = stream_.append_to(block);
  at_place([&] { return text(path(), ", line ", number_ + 1 + std::ranges::count(buffer_, '\n')); },
           [&] { decoder_.append(block, buffer_); });
  return has_block || buffer_.size() > before;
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
  has_line_end_ = start_ < buffer_.size();
  if (has_line_end_) follows_return_ = buffer_[start_++] == '\r';
  ++number_;
  return true;
}

}  // namespace mx::io
