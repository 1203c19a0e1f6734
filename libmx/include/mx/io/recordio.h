#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string_view>
#include <thread>

#include "mx/common/fork.h"
#include "mx/common/function_ref.h"
#include "mx/io/input_file.h"

/// \file
/// RecordIO: a run of chunks, each a magic word, a word of flag and length, and padded bytes. A record
/// is split into several chunks wherever it holds the magic word at an aligned offset.

namespace mx::io {

/// The bytes that stand for `record` in a file.
std::string chunks_of(std::string_view record);

/// Reads the record at `position` into `record`, or passes over it if that is null. Returns where the
/// next one starts, or nothing at the end of the file. Damage is reported with file and position.
std::optional<uint64_t> read_record(const InputFile& file, uint64_t position, std::string* record);

/// Calls `visit` with the key and the offset of each line of the `.idx` file of `records`. Keys may be any
/// text.
void read_index(std::shared_ptr<const InputFile> index, const InputFile& records,
                FunctionRef<void(std::string_view, uint64_t)> visit);

/// A RecordIO file or pipe with a cursor. Threads may share it: each read takes one whole record, and a read
/// that follows a seek on the same thread takes the record that this thread sought.
class RecordReader {
 public:
  explicit RecordReader(const std::string& path) : file_(path, InputFile::Pipes::streamed) {}

  const InputFile& file() const { return file_; }
  /// The record, which stays until this thread reads the next one from this reader. Null at the end.
  const std::string* read();
  void seek(uint64_t position);
  uint64_t tell() const { return cursor_; }

 private:
  static inline std::atomic<uint64_t> next_id = 1;

  std::string& buffer_of_this_thread();

  InputFile file_;
  CallMutex stream_turn_;
  Mutex buffers_mutex_;
  std::map<std::thread::id, std::string> buffers_;
  std::atomic<uint64_t> cursor_ = 0;
  const uint64_t id_ = next_id++;
};

}  // namespace mx::io
