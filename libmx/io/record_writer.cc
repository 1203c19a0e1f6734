#include "mx/io/record_writer.h"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/common/fork.h"
#include "mx/io/recordio.h"

namespace mx::io {
namespace {

void close_or_warn(RecordWriter& writer) noexcept {
  try {
    writer.close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "libmx: %s\n", reason_of(error));
  }
}

}  // namespace

/// The open writers that replace a file. A forked child inherits them.
class RecordWriter::Replacing {
 public:
  static inline CallMutex mutex;
  static inline std::atomic<bool> is_shutting_down = false;

  static std::vector<RecordWriter*>& writers() {
    static auto* const all = [] {
      (void)on_exit(finish_all, nullptr);
      return new std::vector<RecordWriter*>;
    }();
    return *all;
  }

 private:
  static void finish_all(int exit_status, void* /*unused*/) {
    const std::lock_guard lock(mutex);
    for (RecordWriter* writer : std::vector(writers())) {
      if (exit_status != 0) writer->abandon();
      close_or_warn(*writer);
    }
    is_shutting_down = false;  // later exit handlers must finish their own writers
  }
};

RecordWriter::RecordWriter(const std::string& path, const std::optional<std::string>& index_path)
    : process_(getpid()) {
  reveal(path);  // or an earlier writer that is closed later would win
  replaces_ = is_hidden_ = AtomicFile::has_old_content(path);
  const auto placing = replaces_ ? AtomicFile::Placing::on_commit : AtomicFile::Placing::at_once;
  // Opening may empty a file, so one that is not there, and has nothing to lose, comes first.
  if (access(local_path(path).c_str(), F_OK) != 0) records_.emplace(path, placing);
  if (index_path) index_.emplace(*index_path, placing);
  if (!records_) records_.emplace(path, placing);
  std::vector<RecordWriter*>& writers = Replacing::writers();
  const std::lock_guard lock(Replacing::mutex);
  const ForkDelay list_changes;
  if (replaces_) writers.push_back(this);
}

RecordWriter::~RecordWriter() {
  close_or_warn(*this);
  const std::lock_guard lock(Replacing::mutex);
  const ForkDelay list_changes;
  std::erase(Replacing::writers(), this);
}

uint64_t RecordWriter::write(std::string_view record, std::optional<std::string_view> key) {
  const std::string& path = records_->path();
  require(getpid() == process_, "cannot write ", path, ": it was opened by another process");
  require(!key || index_, "cannot write ", path, " with keys: it was opened without an index");
  require(!key || key->find_first_of("\t\r\n") == std::string_view::npos, "cannot write ", path,
          ": a key cannot hold a tab or a line break");
  const std::string chunks =
      at_place([&] { return text("cannot write ", path); }, [&] { return chunks_of(record); });
  const std::lock_guard lock(mutex_);
  require(!is_closed_, "cannot write ", path, ": it has been closed");
  const std::string line = key ? text(*key, "\t", size_.load(), "\n") : "";
  append(*records_, chunks);
  if (key) append(*index_, line);
  index_size_ += line.size();
  return size_.fetch_add(chunks.size());
}

void RecordWriter::append(AtomicFile& file, std::string_view bytes) {
  if (write_all(file.descriptor(), bytes)) return;
  const int cause = errno;
  has_failed_ = true;
  const bool is_whole = !records_->is_stream() &&
                        ftruncate(records_->descriptor(), static_cast<off_t>(size_.load())) == 0 &&
                        (!index_ || ftruncate(index_->descriptor(), static_cast<off_t>(index_size_)) == 0);
  fail("cannot write ", file.path(), ": ", std::generic_category().message(cause),
       is_whole ? "" : "; it may end in part of a record");
}

uint64_t RecordWriter::tell() {
  if (replaces_ && !index_) {
    const std::lock_guard lock(Replacing::mutex);
    publish();
  }
  return size_;
}

void RecordWriter::reveal(const std::string& path) {
  const std::vector<RecordWriter*>& writers = Replacing::writers();
  const std::lock_guard lock(Replacing::mutex);
  if (writers.empty()) return;
  const std::string target = resolved_path(local_path(path));
  for (RecordWriter* writer : writers) {
    const bool is_index = writer->index_ && writer->index_->target() == target;
    if (writer->records_->target() != target && !is_index) continue;
    if (writer->is_hidden_) {
      writer->publish();
    } else if (!writer->is_closed_) {
      for (AtomicFile* file : writer->files()) {
        if (file->overwrites()) file->publish();  // what has been written since
      }
    }
  }
}

void RecordWriter::notify_shutdown() { Replacing::is_shutting_down = true; }

bool RecordWriter::awaits_exit() const { return Replacing::is_shutting_down && replaces_ && !is_closed_; }

// The index is last, so that at no moment does it stand beside records that it was not made for.
std::vector<AtomicFile*> RecordWriter::files() {
  return index_ ? std::vector{&*records_, &*index_} : std::vector{&*records_};
}

void RecordWriter::publish() {
  if (is_hidden_) reveal_together(files());
  is_hidden_ = false;
}

void RecordWriter::close() {
  if (getpid() != process_) return;
  try {
    const std::lock_guard lock(mutex_);
    if (is_closed_.exchange(true)) return;
    require(!has_failed_ || !replaces_, "a write to ", records_->path(),
            " has failed, so the old file is kept");
    for (AtomicFile* file : files()) file->sync();
  } catch (...) {
    abandon();
    throw;
  }
  const std::lock_guard lock(Replacing::mutex);
  if (index_) publish();  // which keeps both old files until both are replaced
  commit_together(files());
  is_hidden_ = false;
}

void RecordWriter::abandon() {
  if (getpid() != process_) return;
  std::unique_lock writing(mutex_);
  const bool was_closed = is_closed_.exchange(true);
  writing.unlock();
  const std::lock_guard lock(Replacing::mutex);
  const bool was_hidden = std::exchange(is_hidden_, false);
  if (was_closed || !replaces_ || has_failed_ || size_ == 0) return;
  const std::string kept = was_hidden ? ", so the old file is kept"
                           : records_->overwrites()
                               ? ""
                               : text("; the old file is ", backup_of(records_->target()));
  std::fprintf(stderr, "libmx: %s was not finished%s\n", records_->path().c_str(), kept.c_str());
}

}  // namespace mx::io
