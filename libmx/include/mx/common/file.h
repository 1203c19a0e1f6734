#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace mx {

/// The whole content of a file. Fails with the path and the system's reason.
std::string read_file(const std::string& path);

/// Writes a file beside `path` and renames it on `commit`, so that a full disk or a kill leaves
/// the old file whole. A path that is no regular file, such as a pipe, is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string target_;     // `path_` with links resolved
  std::string temporary_;  // empty if there is nothing to rename
  std::FILE* file_ = nullptr;
};

/// What a file that starts with `content` seems to be, as in "a Git LFS pointer"; empty if unclear.
std::string_view guess_content(std::string_view content);

}  // namespace mx
