#include "mx/kernels/blas.h"

#include <dlfcn.h>

#include <filesystem>

#include "mx/common/error.h"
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

void* load_openblas() {
  const SignalsBlocked starts_threads;
  void* library = dlopen((*library_folder / MX_OPENBLAS_FILE).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load OpenBLAS: ", dlerror());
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
