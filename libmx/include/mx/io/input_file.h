#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mx::io {

/// A regular file that is read by position. It has no cursor, so threads and forked processes may share it.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(InputFile&& other) noexcept;
  InputFile& operator=(InputFile&&) = delete;
  ~InputFile();

  /// The file itself or, if it is gzipped, its content in a temporary file that has no name. Unpacking
  /// stops soon after `wanted` bytes.
  static InputFile unpacked(const std::string& path, uint64_t wanted);

  const std::string& path() const { return path_; }
  /// As it was when the file was opened.
  uint64_t size() const { return size_; }
  uint64_t current_size() const;

  /// Returns the number of bytes read, which is less than `count` only at the end of the file.
  size_t read(uint64_t position, void* target, size_t count) const;
  std::string read(uint64_t position, size_t count) const;

 private:
  InputFile(std::string path, int descriptor);

  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
};

/// The files that `paths` names: a file, the visible files of a folder in sorted order, or several of
/// either between semicolons.
std::vector<std::string> list_files(const std::string& paths);

}  // namespace mx::io
