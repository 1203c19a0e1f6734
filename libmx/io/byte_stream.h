#pragma once

#include <memory>

#include "mx/common/error.h"
#include "mx/io/input_file.h"

namespace mx::io {

/// The content of a file from start to end, unpacked if it is gzipped. zlib's own gzFile would share
/// its place in the file with a forked child.
class ByteStream {
 public:
  explicit ByteStream(std::shared_ptr<const InputFile> file);
  ~ByteStream();

  const std::string& path() const { return file_->path(); }
  bool is_gzipped() const { return inflater_ != nullptr; }
  /// Appends the next block; false at the end.
  bool append_to(std::string& out);

 private:
  struct Inflater;

  std::string next_block();

  std::shared_ptr<const InputFile> file_;
  uint64_t position_ = 0;
  std::unique_ptr<Inflater> inflater_;
};

}  // namespace mx::io
