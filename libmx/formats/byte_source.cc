#include "byte_source.h"

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "mx/common/error.h"

namespace mx {

FileSource::FileSource(const std::string& path) : file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
  struct stat status{};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail_on_errno("cannot read ", path);
  size_ = status.st_size;
}

void FileSource::read(uint64_t position, char* target, size_t count) {
  if (count == 0) return;
  const bool is_there =
      position == position_ || fseeko(file_.get(), static_cast<off_t>(position), SEEK_SET) == 0;
  if (!is_there || std::fread(target, 1, count, file_.get()) < count)
    fail(std::feof(file_.get()) != 0 ? "it was cut short while it was read"
                                     : std::generic_category().message(errno));
  position_ = position + count;
}

}  // namespace mx
