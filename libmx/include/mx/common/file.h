#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

namespace mx {

/// The path that a name or a `file://` URI stands for. Fails for other schemes.
std::string local_path(const std::string& uri);

/// The whole content of a file, or only its start if that is not `plausible`: a file of another kind may be
/// larger than the memory. Fails with the path and the system's reason.
std::string read_file(const std::string& path, bool (*plausible)(std::string_view start));

/// False, with errno set, if not all could be written.
bool write_all(int descriptor, std::string_view bytes);

/// A file for reading and writing in the folder for temporary files, which has no name. On failure it is -1,
/// with errno set.
int open_scratch_file();

/// Writes a file that takes the place of `path` on `commit`, so that a full disk or a kill leaves the old
/// file whole. Until then it has no name, where the file system allows that. An old file that cannot be
/// replaced by its like is copied over instead. A pipe, or a descriptor such as /dev/stdout, is written
/// directly.
class AtomicFile {
 public:
  enum class Placing : uint8_t { on_commit, at_once };

  /// With `at_once`, the old file is emptied and written over.
  explicit AtomicFile(const std::string& path, Placing placing = Placing::on_commit);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Whether there is an old file with content, which `on_commit` keeps meanwhile.
  static bool has_old_content(const std::string& path);

  void write(std::string_view bytes);
  void commit();

  /// The two halves of `commit`: making the content durable, and giving it the name. Writing may go on.
  void sync();
  void publish();
  /// Whether it has the name by now, which a forked process may have given it.
  bool is_published() const;
  /// Whether `publish` copies what has been written so far over the old file, which stays the same file.
  bool overwrites() const { return overwrites_; }

  const std::string& path() const { return path_; }
  /// The path with links resolved; empty if it is written directly.
  const std::string& target() const { return target_; }
  /// For writing without a buffer. It appends.
  int descriptor() const { return descriptor_; }

 private:
  void check(bool succeeded) const;
  void flush();
  void open_directly();
  void open_successor(const struct stat& old);
  bool open_temporary();
  bool rename_to_target();
  void copy_to_target();

  std::string path_;
  std::string target_;
  std::string temporary_;  // the name that it has meanwhile, if any
  std::string buffer_;
  int descriptor_ = -1;
  bool is_published_ = false;
  bool overwrites_ = false;
  off_t copied_bytes_ = 0;
  pid_t process_;
};

/// `path` from the root, with links resolved, also one whose target does not exist yet.
std::string resolved_path(const std::string& path);

/// What a file that starts with `content` seems to be, as in "a Git LFS pointer"; empty if unclear.
std::string_view guess_content(std::string_view content);

}  // namespace mx
