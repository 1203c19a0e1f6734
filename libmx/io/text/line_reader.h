#pragma once

#include "byte_stream.h"

namespace mx::io {

/// The lines of a text file as UTF-8, whatever their ends. A byte-order mark is followed and dropped.
class LineReader {
 public:
  static constexpr size_t longest_line = size_t{64} << 20;

  explicit LineReader(const std::string& path);

  /// The line stays valid until the next call. False at the end of the file.
  bool next(std::string_view& line);

  const std::string& path() const { return stream_.path(); }
  /// Of the last line, from 1.
  int64_t number() const { return number_; }

 private:
  enum class Encoding : uint8_t { utf8, utf16_little, utf16_big };

  bool read_more();
  void convert_utf16();

  ByteStream stream_;
  Encoding encoding_ = Encoding::utf8;
  std::string utf16_;  // not converted yet
  std::string buffer_;
  size_t start_ = 0;
  int64_t number_ = 0;
  bool follows_return_ = false;
};

}  // namespace mx::io
