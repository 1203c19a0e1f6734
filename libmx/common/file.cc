#include "mx/common/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "mx/common/error.h"

namespace mx {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

// Makes a rename durable. Some file systems refuse this; the data is complete either way.
void sync_folder_of(const std::string& path) {
  const int folder = open(std::filesystem::path(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail("cannot read ", path, ": ", last_system_error());
  std::string content;
  struct stat status{};
  if (fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode)) content.reserve(status.st_size);
  std::vector<char> block(1 << 16);
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail("cannot read ", path, ": ", last_system_error());
  return content;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  require(!path_.empty(), "cannot write to a file with an empty name");
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    file_ = std::fopen(path_.c_str(), "wbe");
    check(file_ != nullptr);
    return;
  }
  check(!exists || access(path_.c_str(), W_OK) == 0);
  static std::atomic<int> serial = 0;
  const std::filesystem::path target = std::filesystem::weakly_canonical(std::filesystem::absolute(path_));
  target_ = target;
  do {
    temporary_ = target.parent_path() / text(".mx-", getpid(), "-", serial++, ".tmp");
    file_ = std::fopen(temporary_.c_str(), "wbxe");
  } while (file_ == nullptr && errno == EEXIST);
  check(file_ != nullptr);
  if (exists) fchmod(fileno(file_), old.st_mode & ALLPERMS);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write ", path_, ": ", last_system_error());
}

void AtomicFile::write(std::string_view bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

void AtomicFile::commit() {
  check(std::fflush(file_) == 0);
  check(temporary_.empty() || fsync(fileno(file_)) == 0);
  check(std::fclose(std::exchange(file_, nullptr)) == 0);
  if (temporary_.empty()) return;
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  sync_folder_of(target_);
}

std::string_view guess_content(std::string_view content) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> signatures = {{
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
      {"\x12\x01", "an array file"},
      {"\x0A\x23\xD7\xCE", "a RecordIO file"},
      {"\x1F\x8B", "compressed with gzip; unpack it first"},
      {"PK\x03\x04", "a zip archive"},
      {"\x89HDF", "an HDF5 file"},
      {"\xFF\xFE", "UTF-16 text; save it as UTF-8"},
      {"\xFE\xFF", "UTF-16 text; save it as UTF-8"},
      {"<", "HTML or XML, perhaps a failed download"},
      {"{", "JSON"},
  }};
  if (trim(content).empty()) return "empty";
  for (const auto& [start, description] : signatures) {
    if (content.starts_with(start) || trim(content).starts_with(start)) return description;
  }
  return {};
}

}  // namespace mx
