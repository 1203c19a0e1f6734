#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "mx/common/atomic_file.h"

namespace mx::io {

/// Writes a RecordIO file, and perhaps its index, without a buffer that a crash could lose or a fork could
/// write twice.
///
/// A new file is written in place. An old one stays until the writer is closed or the process exits with
/// status 0. Should the new records be needed before that, the old files move to `.NAME.old` until then.
class RecordWriter {
 public:
  explicit RecordWriter(const std::string& path, const std::optional<std::string>& index_path = {});
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;
  ~RecordWriter();

  /// Returns where the record starts. With a key, it gets a line in the index. If this fails, both files end
  /// as before.
  uint64_t write(std::string_view record, std::optional<std::string_view> key = {});
  /// Who asks a writer without an index keeps one of their own, which must not point into the old file.
  uint64_t tell();

  /// Makes the files durable and puts them in place. After a failed write it fails instead, if old files
  /// would be lost.
  void close();
  /// Ends the writing, and keeps old files as they are.
  void abandon();

  /// Shows what a writer of this process has for `path`, since that is about to be opened.
  static void reveal(const std::string& path);

  /// From now on the process is ending, and frees writers whether or not it has failed.
  static void notify_shutdown();
  /// Whether its owner should leave it open, for the exit status to decide if old files are replaced.
  bool awaits_exit() const;

 private:
  class Replacing;

  std::vector<AtomicFile*> files();
  void publish();
  void append(AtomicFile& file, std::string_view bytes);

  std::optional<AtomicFile> records_;
  std::optional<AtomicFile> index_;
  const pid_t process_;
  bool replaces_ = false;
  bool is_hidden_ = false;  // guarded by the lock of Replacing

  std::mutex mutex_;
  std::atomic<uint64_t> size_ = 0;
  uint64_t index_size_ = 0;
  bool has_failed_ = false;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace mx::io
