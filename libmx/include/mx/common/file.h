#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "mx/common/error.h"

namespace mx {

/// Fails with the parts, and the system's reason for the last failure.
template <class... Parts>
[[noreturn]] void fail_on_errno(const Parts&... parts) {
  const int code = errno;
  fail(parts..., ": ", std::generic_category().message(code));
}

/// The path that a name or a `file://` URI stands for. Fails for other schemes.
std::string local_path(const std::string& uri);

/// The whole content of a file, or only its start if that is not `plausible`: a file of another kind may be
/// larger than the memory. Fails with the path and the system's reason.
std::string read_file(const std::string& path, bool (*plausible)(std::string_view start));

/// False, with errno set, if not all could be written.
bool write_all(int descriptor, std::string_view bytes);

/// Whether `path` names the open file.
bool is_same_file(int descriptor, const std::string& path);

/// A file for reading and writing in the folder for temporary files, which has no name. On failure it is -1,
/// with errno set.
int open_scratch_file();

/// `path` from the root, with links resolved, also one whose target does not exist yet.
std::string resolved_path(const std::string& path);

/// What a file that starts with `content` seems to be, as in "a Git LFS pointer"; empty if unclear.
std::string_view guess_content(std::string_view content);

}  // namespace mx
