#include "mx/io/input_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "byte_stream.h"
#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/common/interrupt.h"
#include "mx/io/record_writer.h"

namespace mx::io {
namespace {

constexpr size_t pipe_block_size = 1 << 16;

int scratch_file_for(const std::string& path) {
  const int descriptor = open_scratch_file();
  if (descriptor < 0) fail_on_errno("cannot make a temporary file in TMPDIR for ", path);
  return descriptor;
}

}  // namespace

InputFile::InputFile(const std::string& path, Pipes pipes) : InputFile(local_path(path), -1) {
  RecordWriter::reveal(path_);
  // Without O_NONBLOCK, opening a pipe would wait for its writer, and Ctrl-C could not end that.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail_on_errno("cannot read ", path_);
  if (!S_ISFIFO(status.st_mode)) {
    require(S_ISREG(status.st_mode), "cannot read ", path_, ": it is not a regular file");
    size_ = status.st_size;
  } else if (pipes == Pipes::streamed) {
    is_streamed_ = true;
    streaming_process_ = getpid();
    size_ = UINT64_MAX;
  } else {
    InputFile copy(path_, scratch_file_for(path_));
    std::string block(pipe_block_size, '\0');
    while (const size_t count = read_some(block.data(), block.size())) copy.append({block.data(), count});
    std::swap(descriptor_, copy.descriptor_);
    size_ = copy.size_;
  }
}

InputFile::InputFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void InputFile::append(std::string_view bytes) {
  if (!write_all(descriptor_, bytes)) fail_on_errno("cannot write a temporary file in TMPDIR for ", path_);
  size_ += bytes.size();
}

std::shared_ptr<const InputFile> InputFile::unpacked(std::shared_ptr<const InputFile> file, uint64_t wanted) {
  ByteStream stream(file);
  if (!stream.is_gzipped()) return file;
  const std::shared_ptr<InputFile> content(new InputFile(file->path(), scratch_file_for(file->path())));
  // Going on at exactly `wanted` lets the checksum at the end be seen.
  for (std::string block; content->size_ <= wanted && stream.append_to(block); block.clear())
    content->append(block);
  return content;
}

uint64_t InputFile::current_size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_on_errno("cannot read ", path_);
  return status.st_size;
}

// Waits for some bytes of a pipe; 0 at its end.
size_t InputFile::read_some(char* target, size_t count) const {
  while (true) {
    // A pipe that has had no writer yet would read as empty.
    pollfd request{descriptor_, POLLIN, 0};
    if (poll(&request, 1, static_cast<int>(interrupt_period.count())) > 0) {
      if (const ssize_t step = ::read(descriptor_, target, count); step >= 0) return step;
      if (errno != EINTR && errno != EAGAIN) fail_on_errno("cannot read ", path_);
    }
    check_for_interrupt();
  }
}

size_t InputFile::read_stream(uint64_t position, char* target, size_t count) const {
  require(getpid() == streaming_process_, "cannot read ", path_,
          ": it is a pipe that another process has opened");
  require(position >= streamed_bytes_, "cannot go back to byte ", position, " of ", path_,
          ": a pipe can be read only once; save it to a file first");
  std::string skipped(std::min<uint64_t>(position - streamed_bytes_, pipe_block_size), '\0');
  size_t done = 0;
  while (done < count) {
    const uint64_t gap = position + done - streamed_bytes_;
    const size_t step = gap > 0 ? read_some(skipped.data(), std::min<uint64_t>(gap, skipped.size()))
                                : read_some(target + done, count - done);
    if (step == 0) break;
    streamed_bytes_ += step;
    if (gap == 0) done += step;
  }
  return done;
}

size_t InputFile::read(uint64_t position, void* target, size_t count) const {
  if (is_streamed_) return read_stream(position, static_cast<char*>(target), count);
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

}  // namespace mx::io
