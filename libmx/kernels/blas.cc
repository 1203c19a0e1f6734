#include "mx/kernels/blas.h"

#include <dlfcn.h>
#include <sched.h>

#include <filesystem>

#include "mx/common/error.h"
#include "mx/common/fork.h"
#include "mx/common/signals.h"

namespace mx {
namespace {

// The builds of OpenBLAS for Python put a prefix on every name.
void* find_routine(void* library, const char* name) {
  void* routine = dlsym(library, text("scipy_", name).c_str());
  if (routine == nullptr) routine = dlsym(library, name);
  require(routine != nullptr, "OpenBLAS has no routine ", name);
  return routine;
}

// Resolved when libmx is loaded: its own path may be relative, and the program may change folder.
// Never destroyed: exit handlers may compute.
const std::filesystem::path* const library_folder = [] {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&blas_routine), &self);
  std::error_code ignored;
  return new std::filesystem::path(std::filesystem::canonical(self.dli_fname, ignored).parent_path());
}();

/// Keeps this thread on the core that it runs on, where the system allows.
class OnOneCore {
 public:
  OnOneCore() {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    is_confined_ =
        sched_getaffinity(0, sizeof(former_), &former_) == 0 && sched_setaffinity(0, sizeof(one), &one) == 0;
  }
  ~OnOneCore() {
    if (is_confined_) sched_setaffinity(0, sizeof(former_), &former_);
  }
  OnOneCore(const OnOneCore&) = delete;
  OnOneCore& operator=(const OnOneCore&) = delete;

 private:
  cpu_set_t former_{};
  bool is_confined_ = false;
};

void* load_openblas() {
  // OpenBLAS starts a thread for each further core that it sees. A fork that has begun by now skips the
  // handler that ends them, and its child would wait for them at exit.
  const OnOneCore no_threads;
  const SignalsBlocked if_it_starts_threads;
  void* library = dlopen((*library_folder / MX_OPENBLAS_FILE).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load OpenBLAS: ", dlerror());
  serialise_fork_handlers();
  // libmx splits the work over its own team.
  reinterpret_cast<void (*)(int)>(find_routine(library, "openblas_set_num_threads"))(1);
  return library;
}

}  // namespace

void* blas_routine(const char* name) {
  static void* const library = load_openblas();
  return find_routine(library, name);
}

}  // namespace mx
