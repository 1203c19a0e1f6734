#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mx {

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
  /// For a writer that takes a path: what this process writes there becomes the content, until this is gone.
  const std::string& staging_path();
  void commit();

  /// The two halves of `commit`: making the content durable, and giving it the name. Writing may go on.
  void sync();
  void publish();
  /// Whether it has the name by now, which a forked process may have given it.
  bool is_published() const;
  /// Whether `publish` copies what has been written so far over the old file, which stays the same file.
  bool overwrites() const { return overwrites_; }

  /// Whether what has been written may have reached a reader for good, as through a pipe.
  bool is_stream() const { return target_.empty() && !is_staged_; }

  const std::string& path() const { return path_; }
  /// The path with links resolved; empty if it is written directly.
  const std::string& target() const { return target_; }
  /// For writing without a buffer. It appends.
  int descriptor() const { return descriptor_; }

 private:
  void check(bool succeeded) const;
  void flush();
  bool open_staged();
  void open_directly();
  void open_first();
  void open_successor(const struct stat& old);
  bool open_temporary();
  bool rename_to_target();
  void copy_to_target();

  std::string path_;
  std::string target_;
  std::string temporary_;  // the name that it has meanwhile, if any
  std::string staging_path_;
  std::string buffer_;
  int descriptor_ = -1;
  bool is_published_ = false;
  bool overwrites_ = false;
  bool is_staged_ = false;  // it writes to another's staging path
  off_t copied_bytes_ = 0;
  pid_t process_;
};

/// Commits files that belong together. The last one vouches for the others: while they change it is missing,
/// and its old content is `.NAME.old`. So a kill never leaves a whole set that is partly old.
void commit_together(const std::vector<AtomicFile*>& files);

/// Publishes such files before they are finished. The old ones stay as `.NAME.old` until they are committed.
void reveal_together(const std::vector<AtomicFile*>& files);

/// Calls the file `.NAME.old` until `commit_together` next replaces it.
void set_aside(const std::string& path);

/// That name, for a path whose links are resolved.
std::string backup_of(const std::string& target);

}  // namespace mx
