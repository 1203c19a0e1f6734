#pragma once

#include <string>

#include "byte_writer.h"

namespace mx {

/// Writes a zip archive without compression. It uses the 64-bit extensions whatever the sizes.
class ZipWriter {
 public:
  static constexpr size_t longest_name = 0xFFFF;

  explicit ZipWriter(ByteSink sink) : sink_(sink) {}

  /// Adds a member whose content is `parts`, one after another.
  void add(std::string_view name, std::initializer_list<std::string_view> parts);
  void finish(std::string_view comment);

 private:
  ByteSink sink_;
  uint64_t position_ = 0;
  uint64_t members_ = 0;
  std::string directory_;
};

}  // namespace mx
