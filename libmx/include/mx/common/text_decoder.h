#pragma once

#include <iconv.h>

#include <string>
#include <string_view>

namespace mx {

/// Turns a text file into UTF-8 without a byte-order mark, block by block. A file is UTF-16 if its mark says
/// so. The bytes of any other stay as they are, since keys and the names of files may be any bytes.
class TextDecoder {
 public:
  TextDecoder() = default;
  TextDecoder(const TextDecoder&) = delete;
  TextDecoder& operator=(const TextDecoder&) = delete;
  ~TextDecoder();

  static bool is_utf16(std::string_view start) {
    return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  }
  /// A whole file.
  static std::string decoded(std::string_view content);

  /// Appends the text of the next block to `out`. An empty block is the end of the file.
  void append(std::string_view block, std::string& out);

 private:
  iconv_t from_utf16_ = nullptr;
  std::string pending_;
  bool has_started_ = false;
};

}  // namespace mx
