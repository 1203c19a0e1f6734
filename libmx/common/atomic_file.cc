#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>

#include "mx/common/error.h"
#include "mx/common/file.h"

namespace mx {
namespace {

namespace fs = std::filesystem;

constexpr int for_writing = O_WRONLY | O_APPEND | O_CLOEXEC;
constexpr size_t buffer_size = 1 << 16;
constexpr std::string_view temporary_start = ".mx-";
constexpr std::string_view temporary_end = ".tmp";

// Tries temporary names until `create` finds one free. Returns it, or nothing with errno set.
template <class Create>
std::string with_temporary_name(const fs::path& folder, const Create& create) {
  static std::atomic<int> serial = 0;
  while (true) {
    std::string name = folder / text(temporary_start, getpid(), "-", serial++, temporary_end);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

// A writer holds a lock while it lives. Locks may not reach other machines, so the file must be old too.
void remove_if_abandoned(const fs::path& path) {
  constexpr time_t idle_seconds = 3600;
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  struct stat status{};
  const bool is_old = fstat(file, &status) == 0 && time(nullptr) - status.st_mtime > idle_seconds;
  if (is_old && (flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)) unlink(path.c_str());
  close(file);
}

// Listing a large folder at every save would cost more than the saves.
void sweep_once(const fs::path& folder) {
  thread_local size_t last_swept = 0;
  if (std::exchange(last_swept, hash_value(folder)) == hash_value(folder)) return;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with(temporary_start) && name.ends_with(temporary_end))
      remove_if_abandoned(entry->path());
  }
}

std::string link_to(int descriptor) { return text("/proc/self/fd/", descriptor); }

bool is_same_file(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// Makes a new name durable. Some file systems refuse this; the data is complete either way.
void sync_folder(const fs::path& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

AtomicFile::AtomicFile(std::string path, Placing placing) : path_(std::move(path)), process_(getpid()) {
  require(!path_.empty(), "cannot write to a file with an empty name");
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  // A file that is reached only through a descriptor has no name that another could take.
  if (!exists || (S_ISREG(old.st_mode) && old.st_nlink > 0)) target_ = resolved_path(path_);
  if (target_.empty() || placing == Placing::at_once) {
    descriptor_ = open(path_.c_str(), for_writing | O_CREAT | O_TRUNC, DEFFILEMODE);
    check(descriptor_ >= 0);
    is_published_ = true;
    return;
  }
  check(!exists || access(path_.c_str(), W_OK) == 0 || errno == ENOENT);
  open_temporary();
  if (exists) fchmod(descriptor_, old.st_mode & ALLPERMS);
}

// A file without a name goes with its process, however that ends.
void AtomicFile::open_temporary() {
  const fs::path folder = fs::path(target_).parent_path();
  // Only through /proc can it get a name later.
  if (access("/proc/self/fd", F_OK) == 0)
    descriptor_ = open(folder.c_str(), for_writing | O_TMPFILE, DEFFILEMODE);
  if (descriptor_ >= 0) return;
  sweep_once(folder);
  temporary_ = with_temporary_name(folder, [&](const char* name) {
    descriptor_ = open(name, for_writing | O_CREAT | O_EXCL, DEFFILEMODE);
    return descriptor_ >= 0;
  });
  check(descriptor_ >= 0);
  flock(descriptor_, LOCK_EX | LOCK_NB);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty() && getpid() == process_) unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write ", path_, ": ", std::generic_category().message(errno));
}

void AtomicFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > buffer_size) flush();
  if (bytes.size() > buffer_size) return check(write_all(descriptor_, bytes));
  buffer_ += bytes;
}

void AtomicFile::flush() {
  check(write_all(descriptor_, buffer_));
  buffer_.clear();
}

void AtomicFile::sync() {
  flush();
  check(target_.empty() || fsync(descriptor_) == 0);
}

bool AtomicFile::is_published() const { return is_published_ || is_same_file(descriptor_, target_); }

void AtomicFile::publish() {
  if (target_.empty()) return;
  const fs::path folder = fs::path(target_).parent_path();
  if (!is_published()) {
    if (temporary_.empty()) {
      const std::string source = link_to(descriptor_);
      temporary_ = with_temporary_name(folder, [&](const char* name) {
        return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    check(!temporary_.empty() && rename(temporary_.c_str(), target_.c_str()) == 0);
  }
  is_published_ = true;
  temporary_.clear();
  sync_folder(folder);
}

void AtomicFile::commit() {
  sync();
  publish();
}

}  // namespace mx
