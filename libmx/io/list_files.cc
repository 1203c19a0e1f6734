#include <algorithm>
#include <filesystem>
#include <regex>

#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/io/input_file.h"

namespace mx::io {
namespace {

namespace fs = std::filesystem;

// A link that leads nowhere counts, so that reading it fails.
std::vector<std::string> visible_files(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const bool is_file = entry.is_regular_file(ignored) || !entry.exists(ignored);
    if (is_file && !entry.path().filename().string().starts_with('.')) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> matching_files(const fs::path& folder, const std::string& pattern) {
  constexpr size_t longest_pattern = 1024;  // std::regex recurses
  constexpr std::string_view advice = "; a pattern is a regular expression, such as part-.* or .*\\.csv";
  require(pattern.size() <= longest_pattern, "a pattern of file names may have at most ", longest_pattern,
          " bytes");
  std::vector<std::string> files = visible_files(folder);
  try {
    const std::regex expression(pattern);
    std::erase_if(files, [&](const std::string& file) {
      return !std::regex_match(fs::path(file).filename().string(), expression);
    });
  } catch (const std::regex_error&) {
    files.clear();
  }
  require(!files.empty(), "no file in ", folder.string(), " is called or matches '", pattern, "'", advice);
  return files;
}

}  // namespace

std::vector<std::string> list_files(const std::string& paths) {
  const std::string path = local_path(paths);
  std::error_code ignored;  // opening the file gives the better message
  if (fs::is_directory(path, ignored)) {
    std::vector<std::string> files = visible_files(path);
    require(!files.empty(), "the folder ", path, " holds no files");
    return files;
  }
  if (fs::exists(path, ignored)) return {path};
  if (const size_t split = path.find(';'); split != std::string::npos) {
    std::vector<std::string> files = list_files(path.substr(0, split));
    if (split + 1 < path.size()) std::ranges::move(list_files(path.substr(split + 1)), back_inserter(files));
    return files;
  }
  const fs::path folder = fs::path(path).has_parent_path() ? fs::path(path).parent_path() : ".";
  const std::string name = fs::path(path).filename();
  // A dot alone makes no pattern, or a mistyped name could find another file.
  const bool is_pattern = name.find_first_of("*+?[({|\\") != std::string::npos;
  return is_pattern && fs::is_directory(folder, ignored) ? matching_files(folder, name) : std::vector{path};
}

}  // namespace mx::io
