#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <optional>

#include "mx/common/atomic_file.h"
#include "mx/common/file.h"

namespace mx {
namespace {

// Hidden, so that it does not count among the files of a folder of data.
std::string hidden_beside(const std::filesystem::path& target, std::string_view ending) {
  return target.parent_path() / text(".", target.filename().string(), ".", ending);
}

/// Holds `.NAME.lock`. Where the file system has no locks, savers go on without.
class SaversTurn {
 public:
  explicit SaversTurn(const std::string& target) : path_(hidden_beside(target, "lock")) {
    while ((descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE)) >= 0) {
      const bool was_interrupted = flock(descriptor_, LOCK_EX) != 0 && errno == EINTR;
      if (!was_interrupted && is_same_file(descriptor_, path_)) return;  // its former holder removes it
      close(descriptor_);
    }
  }
  ~SaversTurn() {
    if (descriptor_ < 0) return;
    unlink(path_.c_str());
    flock(descriptor_, LOCK_UN);  // a fork would keep it otherwise
    close(descriptor_);
  }
  SaversTurn(const SaversTurn&) = delete;
  SaversTurn& operator=(const SaversTurn&) = delete;

 private:
  std::string path_;
  int descriptor_;
};

bool changes_content(const AtomicFile* file) {
  std::ifstream old_file(file->target(), std::ios::binary);
  std::string old(1 << 16, '\0');
  std::string fresh = old;
  for (off_t offset = 0; old_file; offset += old_file.gcount()) {
    old_file.read(old.data(), std::ssize(old));
    const ssize_t count = pread(file->descriptor(), fresh.data(), fresh.size(), offset);
    if (count != old_file.gcount() || old.compare(0, count, fresh, 0, count) != 0) return true;
  }
  return !old_file.eof();
}

bool takes_name_by_rename(const AtomicFile& file) {
  return !file.target().empty() && !file.overwrites() && !file.is_published();
}

// A backup that is there already stays, since it is the last file that was finished.
void back_up(const std::string& target) {
  if (link(target.c_str(), backup_of(target).c_str()) != 0 && errno != EEXIST) set_aside(target);
}

}  // namespace

std::string backup_of(const std::string& target) { return hidden_beside(target, "old"); }

void set_aside(const std::string& path) {
  const std::string target = resolved_path(local_path(path));
  const std::string backup = backup_of(target);
  if (rename(target.c_str(), backup.c_str()) != 0 && errno != ENOENT &&
      errno != EBUSY)  // EBUSY: it is mounted
    fail_on_errno("cannot keep ", path, " as ", backup);
}

void reveal_together(const std::vector<AtomicFile*>& files) {
  for (const AtomicFile* file : files) {
    if (takes_name_by_rename(*file)) back_up(file->target());
  }
  if (files.size() > 1 && takes_name_by_rename(*files.back())) unlink(files.back()->target().c_str());
  for (AtomicFile* file : files) file->publish();
}

void commit_together(const std::vector<AtomicFile*>& files) {
  for (AtomicFile* file : files) file->sync();
  std::optional<SaversTurn> turn;
  if (files.size() > 1 && takes_name_by_rename(*files.back())) {
    turn.emplace(files.back()->target());
    // Mostly the others stay as they are, and then a reader never misses a file.
    if (std::any_of(files.begin(), files.end() - 1, changes_content)) set_aside(files.back()->target());
  }
  for (AtomicFile* file : files) file->publish();
  for (const AtomicFile* file : files) {
    if (!file->target().empty()) unlink(backup_of(file->target()).c_str());
  }
}

}  // namespace mx
