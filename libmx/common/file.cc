#include "mx/common/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <utility>

#include "mx/common/environment.h"

namespace mx {

std::string local_path(const std::string& uri) {
  const size_t scheme_end = uri.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  if (scheme_end == std::string::npos || uri.compare(scheme_end, 3, "://") != 0) return uri;
  for (const std::string_view start : {"file:///", "file://localhost/"}) {
    if (uri.starts_with(start)) return uri.substr(start.size() - 1);
  }
  fail("cannot use ", uri, ": only local files are supported, by their path or as file:///PATH");
}

std::string read_file(const std::string& path, bool (*plausible)(std::string_view start)) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(local_path(path).c_str(), "rbe"),
                                                             std::fclose);
  if (!file) fail_on_errno("cannot read ", path);
  struct stat status{};
  const bool has_size = fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode);
  std::string content;
  std::vector<char> block(1 << 16);
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    if (content.empty() && !plausible({block.data(), count})) return {block.data(), count};
    if (content.empty() && has_size) content.reserve(status.st_size);
    content.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail_on_errno("cannot read ", path);
  return content;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

bool is_same_file(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

int open_scratch_file() {
  const std::string folder = environment_text("TMPDIR");
  std::string name = (folder.empty() ? "/tmp" : folder) + "/mx-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_APPEND | O_CLOEXEC);
  if (descriptor >= 0) unlink(name.c_str());
  return descriptor;
}

std::string resolved_path(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr int most_links = 40;  // as in Linux
  std::error_code error;          // using the path gives the better message
  fs::path target = fs::absolute(path, error);
  for (int links = 0; links < most_links && fs::is_symlink(target, error); ++links)
    target = target.parent_path() / fs::read_symlink(target, error);
  const fs::path resolved = fs::weakly_canonical(target, error);
  return error ? path : resolved.string();
}

std::string_view guess_content(std::string_view content) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> signatures = {{
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
      {"\x12\x01", "an array file"},
      {"\x0A\x23\xD7\xCE", "a RecordIO file"},
      {"\x1F\x8B", "compressed with gzip; unpack it first"},
      {"PK\x03\x04", "a zip archive"},
      {"\x89HDF", "an HDF5 file"},
      {"\xFF\xFE", "UTF-16 text"},
      {"\xFE\xFF", "UTF-16 text"},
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
