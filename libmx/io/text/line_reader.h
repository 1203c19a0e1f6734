#pragma once

#include "byte_stream.h"
#include "mx/common/text_decoder.h"

namespace mx::io {

/// The lines of a text file as UTF-8, whatever their ends.
class LineReader {
 public:
  static constexpr size_t longest_line = size_t{64} << 20;

  explicit LineReader(std::shared_ptr<const InputFile> file);

  /// The line stays valid until the next call. False at the end of the file.
  bool next(std::string_view& line);

  const std::string& path() const { return stream_.path(); }
  /// Of the last line, from 1.
  int64_t number() const { return number_; }
  bool has_line_end() const { return has_line_end_; }

 private:
  bool read_more();

  ByteStream stream_;
  TextDecoder decoder_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t number_ = 0;
  bool follows_return_ = false;
  bool has_line_end_ = false;
};

}  // namespace mx::io
