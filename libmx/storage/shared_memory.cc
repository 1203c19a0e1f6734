#include "mx/storage/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>
#include <system_error>

#include "mx/common/error.h"
#include "mx/common/fork.h"

namespace mx {
namespace {

// Lets a process open its own array again without closing one descriptor twice.
std::set<int>& owned_descriptors() {
  static auto* const descriptors = new std::set<int>;
  return *descriptors;
}

constinit Mutex descriptors_mutex;

bool is_owned(int descriptor) {
  const std::lock_guard lock(descriptors_mutex);
  return owned_descriptors().contains(descriptor);
}

[[noreturn]] void fail_to_share(size_t bytes, int error) {
  fail("cannot get ", bytes, " bytes of shared memory: ", std::generic_category().message(error),
       error == EMFILE ? "; each cpu_shared array holds one, so keep fewer or raise `ulimit -n`" : "");
}

}  // namespace

SharedMemory::SharedMemory(size_t bytes)
    : bytes_(std::max<size_t>(bytes, 1)), descriptor_(memfd_create("libmx", MFD_CLOEXEC)) {
  if (descriptor_ < 0) fail_to_share(bytes, errno);
  if (ftruncate(descriptor_, static_cast<off_t>(bytes_)) != 0) {
    const int error = errno;
    close(descriptor_);
    fail_to_share(bytes, error);
  }
  map(true);
}

SharedMemory::SharedMemory(int descriptor, size_t bytes)
    : bytes_(std::max<size_t>(bytes, 1)), descriptor_(descriptor) {
  struct stat status{};
  require(fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode), "file descriptor ", descriptor,
          " is not shared memory; it must be sent to this process, as over a Unix socket");
  require(static_cast<size_t>(status.st_size) >= bytes, "the shared memory has ", status.st_size,
          " bytes, but the array needs ", bytes);
  const bool is_taken = is_owned(descriptor);
  if (is_taken) descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (descriptor_ < 0) fail_to_share(bytes, errno);
  map(is_taken);
}

void SharedMemory::map(bool closes_on_failure) {
  data_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (data_ == MAP_FAILED) {
    const int error = errno;
    if (closes_on_failure) close(descriptor_);
    fail_to_share(bytes_, error);
  }
  const std::lock_guard lock(descriptors_mutex);
  owned_descriptors().insert(descriptor_);
}

SharedMemory::~SharedMemory() {
  munmap(data_, bytes_);
  const std::lock_guard lock(descriptors_mutex);
  owned_descriptors().erase(descriptor_);
  close(descriptor_);
}

}  // namespace mx
