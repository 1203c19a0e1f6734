#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace mx::io {

/// A file that is read by position. It has no cursor, so threads and forked processes may share it.
class InputFile {
 public:
  /// What to do if the path is a pipe.
  enum class Pipes : uint8_t {
    copied,    ///< To a temporary file that has no name, at once.
    streamed,  ///< Then one thread at a time may read, and positions must not go back.
  };

  explicit InputFile(const std::string& path, Pipes pipes = Pipes::copied);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// The file itself or, if it is gzipped, its content in a temporary file. Unpacking stops soon after
  /// `wanted` bytes.
  static std::shared_ptr<const InputFile> unpacked(std::shared_ptr<const InputFile> file, uint64_t wanted);

  const std::string& path() const { return path_; }
  bool is_streamed() const { return is_streamed_; }
  /// As it was when the file was opened. That of a stream is the largest number.
  uint64_t size() const { return size_; }
  uint64_t current_size() const;

  /// Returns the number of bytes read, which is less than `count` only at the end of the file.
  size_t read(uint64_t position, void* target, size_t count) const;
  std::string read(uint64_t position, size_t count) const;

 private:
  InputFile(std::string path, int descriptor);

  void append(std::string_view bytes);
  size_t read_stream(uint64_t position, char* target, size_t count) const;
  size_t read_some(char* target, size_t count) const;

  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
  bool is_streamed_ = false;
  pid_t streaming_process_ = 0;
  mutable uint64_t streamed_bytes_ = 0;
};

/// The files that `paths` names: a file, the visible files of a folder in sorted order, those of them whose
/// names match a regular expression, or several of these between semicolons.
std::vector<std::string> list_files(const std::string& paths);

}  // namespace mx::io
