#include "mx/io/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "byte_stream.h"
#include "mx/common/error.h"
#include "mx/io/record_writer.h"

namespace mx::io {

InputFile::InputFile(const std::string& path) : InputFile(path, -1) {
  RecordWriter::reveal(path);
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail_on_errno("cannot read ", path_);
  require(S_ISREG(status.st_mode), "cannot read ", path_, ": it is not a regular file");
  size_ = status.st_size;
}

InputFile::InputFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

InputFile::InputFile(InputFile&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)), size_(other.size_) {}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

InputFile InputFile::unpacked(const std::string& path, uint64_t wanted) {
  ByteStream stream(path);
  if (!stream.is_gzipped()) return InputFile(path);
  std::string temporary = std::filesystem::temp_directory_path() / "mx-XXXXXX";
  InputFile file(path, mkostemp(temporary.data(), O_CLOEXEC));
  if (file.descriptor_ < 0) fail_on_errno("cannot unpack ", path, " into ", temporary);
  unlink(temporary.c_str());
  // Going on at exactly `wanted` lets the checksum at the end be seen.
  for (std::string block; file.size_ <= wanted && stream.append_to(block); block.clear()) {
    if (!write_all(file.descriptor_, block)) fail_on_errno("cannot unpack ", path, " into ", temporary);
    file.size_ += block.size();
  }
  return file;
}

uint64_t InputFile::current_size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_on_errno("cannot read ", path_);
  return status.st_size;
}

size_t InputFile::read(uint64_t position, void* target, size_t count) const {
  size_t done = 0;
  while (done < count) {
    const ssize_t step = pread(descriptor_, static_cast<char*>(target) + done, count - done,
                               static_cast<off_t>(position + done));
    if (step == 0) break;
    if (step < 0 && errno != EINTR) fail_on_errno("cannot read ", path_, " at byte ", position);
    done += std::max<ssize_t>(step, 0);
  }
  return done;
}

std::string InputFile::read(uint64_t position, size_t count) const {
  std::string bytes(count, '\0');
  bytes.resize(read(position, bytes.data(), count));
  return bytes;
}

std::vector<std::string> list_files(const std::string& paths) {
  std::error_code ignored;  // opening the file gives the better message
  if (const size_t split = paths.find(';');
      split != std::string::npos && !std::filesystem::exists(paths, ignored)) {
    std::vector<std::string> files = list_files(paths.substr(0, split));
    if (split + 1 < paths.size())
      std::ranges::move(list_files(paths.substr(split + 1)), back_inserter(files));
    return files;
  }
  if (!std::filesystem::is_directory(paths, ignored)) return {paths};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(paths)) {
    if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  require(!files.empty(), "the folder ", paths, " holds no files");
  std::ranges::sort(files);
  return files;
}

}  // namespace mx::io
