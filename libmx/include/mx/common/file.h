#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace mx {

/// The whole content of a file, or only its start if that is not `plausible`: a file of another kind may be
/// larger than the memory. Fails with the path and the system's reason.
std::string read_file(const std::string& path, bool (*plausible)(std::string_view start));

/// False, with errno set, if not all could be written.
bool write_all(int descriptor, std::string_view bytes);

/// Writes a file that takes the place of `path` on `commit`, so that a full disk or a kill leaves the old
/// file whole. Until then it has no name, where the file system allows that. A path that is no regular
/// file, such as a pipe, is written directly.
class AtomicFile {
 public:
  enum class Placing : uint8_t { on_commit, at_once };

  /// With `at_once`, the old file is emptied and written over.
  explicit AtomicFile(std::string path, Placing placing = Placing::on_commit);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  void commit();

  /// The two halves of `commit`: making the content durable, and giving it the name. Writing may go on.
  void sync();
  void publish();
  /// Whether it has the name by now, which a forked process may have given it.
  bool is_published() const;

  const std::string& path() const { return path_; }
  /// The path with links resolved; empty if it is no regular file.
  const std::string& target() const { return target_; }
  /// For writing without a buffer. It appends.
  int descriptor() const { return descriptor_; }

 private:
  void check(bool succeeded) const;
  void flush();
  void open_temporary();

  std::string path_;
  std::string target_;
  std::string temporary_;  // the name that it has meanwhile, if any
  std::string buffer_;
  int descriptor_ = -1;
  bool is_published_ = false;
  pid_t process_;
};

/// `path` from the root, with links resolved, also one whose target does not exist yet.
std::string resolved_path(const std::string& path);

/// What a file that starts with `content` seems to be, as in "a Git LFS pointer"; empty if unclear.
std::string_view guess_content(std::string_view content);

}  // namespace mx
