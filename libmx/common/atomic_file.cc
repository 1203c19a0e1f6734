#include "mx/common/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <ctime>
#include <filesystem>
#include <map>
#include <system_error>
#include <utility>

#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/common/fork.h"

namespace mx {
namespace {

namespace fs = std::filesystem;

constexpr int for_appending = O_APPEND | O_CLOEXEC;
constexpr size_t buffer_size = 1 << 16;
constexpr std::string_view temporary_start = ".mx-";
constexpr std::string_view temporary_end = ".tmp";

Mutex staging_mutex;

// The path that each staging path stands for. Never freed, since exit handlers save too.
std::map<std::string, std::string>& staged_files() {
  static auto* const files = new std::map<std::string, std::string>;
  return *files;
}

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

bool has_links_to_descriptors() { return access("/proc/self/fd", F_OK) == 0; }

std::string link_to(int descriptor) { return text("/proc/self/fd/", descriptor); }

// Makes a new name durable. Some file systems refuse this; the data is complete either way.
void sync_folder(const fs::path& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

// The descriptor of this process that a path such as /dev/stdout leads to, or -1.
int descriptor_behind(fs::path path) {
  constexpr int most_links = 40;  // as in Linux
  std::error_code error;
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links) {
    if (fs::equivalent(path.parent_path(), "/proc/self/fd", error)) {
      const std::string name = path.filename();
      int descriptor = -1;
      std::from_chars(name.data(), name.data() + name.size(), descriptor);
      return descriptor;
    }
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return -1;
}

// As a shell opens what it redirects to. Other output goes there too, before and after ours.
bool is_output_stream(int descriptor) {
  return descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO ||
         (descriptor >= 0 && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY);
}

bool is_mount_point(const std::string& path) {
  constexpr uint64_t mount_root = 0x2000;  // STATX_ATTR_MOUNT_ROOT, from Linux 5.8, which older headers lack
  struct statx status{};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 && (status.stx_attributes & mount_root) != 0;
}

// Gives a new file the owner and the rights of the old one. False if the owner cannot be given.
bool inherit_rights(int descriptor, const std::string& path, const struct stat& old) {
  struct stat fresh{};
  const bool has_owner =
      fstat(descriptor, &fresh) == 0 && fresh.st_uid == old.st_uid && fresh.st_gid == old.st_gid;
  if (!has_owner && fchown(descriptor, old.st_uid, old.st_gid) != 0) return false;
  fchmod(descriptor, old.st_mode & ALLPERMS);
  constexpr const char* access_list = "system.posix_acl_access";
  std::string entries(buffer_size, '\0');
  if (const ssize_t size = getxattr(path.c_str(), access_list, entries.data(), entries.size()); size > 0)
    fsetxattr(descriptor, access_list, entries.data(), size, 0);
  return true;
}

// Room is claimed first, so that a full disk fails before the old content is touched.
bool copy_over(int source, int target, off_t begin, off_t end) {
  if (end > begin && fallocate(target, FALLOC_FL_KEEP_SIZE, begin, end - begin) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
    return false;
  if (lseek(target, begin, SEEK_SET) < 0) return false;
  std::string block(buffer_size, '\0');
  while (begin < end) {
    const ssize_t count = pread(source, block.data(), std::min<size_t>(block.size(), end - begin), begin);
    if (count <= 0 || !write_all(target, {block.data(), static_cast<size_t>(count)})) return false;
    begin += count;
  }
  return ftruncate(target, end) == 0 && fsync(target) == 0;
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path, Placing placing)
    : path_(local_path(path)), process_(getpid()) {
  require(!path_.empty(), "cannot write to a file with an empty name");
  if (open_staged()) return;
  const int behind = descriptor_behind(path_);
  if (is_output_stream(behind)) {
    descriptor_ = fcntl(behind, F_DUPFD_CLOEXEC, 0);
    check(descriptor_ >= 0);
    return;
  }
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  // Who holds a descriptor would not see a new file of that name.
  if (behind < 0 && (!exists || S_ISREG(old.st_mode))) target_ = resolved_path(path_);
  if (target_.empty() || placing == Placing::at_once) {
    open_directly();
  } else if (!exists) {
    open_first();
  } else {
    check(access(path_.c_str(), W_OK) == 0 || errno == ENOENT);
    open_successor(old);
  }
}

bool AtomicFile::has_old_content(const std::string& path) {
  struct stat old{};
  const std::string local = local_path(path);
  return stat(local.c_str(), &old) == 0 && S_ISREG(old.st_mode) && old.st_size > 0 &&
         descriptor_behind(local) < 0;
}

bool AtomicFile::open_staged() {
  const std::lock_guard lock(staging_mutex);
  const auto staged = staged_files().find(path_);
  if (staged == staged_files().end()) return false;
  open_directly();
  path_ = staged->second;  // for messages
  return is_staged_ = true;
}

void AtomicFile::open_directly() {
  descriptor_ = open(path_.c_str(), O_WRONLY | for_appending | O_CREAT | O_TRUNC, DEFFILEMODE);
  check(descriptor_ >= 0);
  is_published_ = true;
}

// The old file may only have been set aside, by a saver that is at work or was killed.
void AtomicFile::open_first() {
  check(open_temporary());
  const std::string backup = backup_of(target_);
  if (struct stat old{}; lstat(backup.c_str(), &old) == 0 && S_ISREG(old.st_mode) && old.st_uid == geteuid())
    inherit_rights(descriptor_, backup, old);
}

void AtomicFile::open_successor(const struct stat& old) {
  if (!is_mount_point(target_) && open_temporary()) {
    overwrites_ = !inherit_rights(descriptor_, target_, old);
    return;
  }
  check(is_mount_point(target_) || errno == EACCES || errno == EPERM || errno == EROFS);
  descriptor_ = open_scratch_file();
  overwrites_ = descriptor_ >= 0;
  if (!overwrites_) open_directly();
}

// A file without a name goes with its process, however that ends.
bool AtomicFile::open_temporary() {
  const fs::path folder = fs::path(target_).parent_path();
  // Only through /proc can it get a name later.
  if (has_links_to_descriptors())
    descriptor_ = open(folder.c_str(), O_RDWR | for_appending | O_TMPFILE, DEFFILEMODE);
  if (descriptor_ >= 0) return true;
  sweep_once(folder);
  temporary_ = with_temporary_name(folder, [&](const char* name) {
    descriptor_ = open(name, O_RDWR | for_appending | O_CREAT | O_EXCL, DEFFILEMODE);
    return descriptor_ >= 0;
  });
  if (descriptor_ >= 0) flock(descriptor_, LOCK_EX | LOCK_NB);
  return descriptor_ >= 0;
}

AtomicFile::~AtomicFile() {
  if (!staging_path_.empty()) {
    const std::lock_guard lock(staging_mutex);
    staged_files().erase(staging_path_);
  }
  close(descriptor_);
  if (!temporary_.empty() && getpid() == process_) unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail_on_errno("cannot write ", path_);
}

void AtomicFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > buffer_size) flush();
  if (bytes.size() > buffer_size) return check(write_all(descriptor_, bytes));
  buffer_ += bytes;
}

const std::string& AtomicFile::staging_path() {
  // Without /proc a scratch file has no path, and the old file has to be written directly.
  if (temporary_.empty() && !has_links_to_descriptors()) target_.clear();
  if (target_.empty()) return path_;
  const std::lock_guard lock(staging_mutex);
  staging_path_ = temporary_.empty() ? link_to(descriptor_) : temporary_;
  staged_files()[staging_path_] = path_;
  return staging_path_;
}

void AtomicFile::flush() {
  check(write_all(descriptor_, buffer_));
  buffer_.clear();
}

void AtomicFile::sync() {
  flush();
  check(target_.empty() || overwrites_ || fsync(descriptor_) == 0);
}

bool AtomicFile::is_published() const { return is_published_ || is_same_file(descriptor_, target_); }

bool AtomicFile::rename_to_target() {
  if (temporary_.empty()) {
    const std::string source = link_to(descriptor_);
    temporary_ = with_temporary_name(fs::path(target_).parent_path(), [&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  return !temporary_.empty() && rename(temporary_.c_str(), target_.c_str()) == 0;
}

void AtomicFile::copy_to_target() {
  struct stat written{};
  check(fstat(descriptor_, &written) == 0);
  const int target = open(target_.c_str(), O_WRONLY | O_CLOEXEC);
  check(target >= 0);
  const bool succeeded =
      copy_over(descriptor_, target, std::min(copied_bytes_, written.st_size), written.st_size);
  const int cause = errno;
  close(target);
  errno = cause;
  check(succeeded);
  copied_bytes_ = written.st_size;
}

void AtomicFile::publish() {
  if (target_.empty()) return;
  if (!overwrites_ && !is_published() && !rename_to_target()) {
    check(errno == EBUSY);  // a mount point, which kernels before Linux 5.8 do not tell beforehand
    overwrites_ = true;
  }
  if (overwrites_) {
    copy_to_target();
  } else {
    temporary_.clear();
    sync_folder(fs::path(target_).parent_path());
  }
  is_published_ = true;
}

void AtomicFile::commit() {
  sync();
  publish();
}

}  // namespace mx
