#include "mx/kernels/blas.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "mx/common/error.h"
#include "mx/common/fork.h"
#include "mx/common/signals.h"

namespace mx {
namespace {

// What OpenBLAS maps for each caller, and keeps: the build that libmx bundles takes less than a system's.
constexpr size_t buffer_bytes =
    std::string_view(MX_OPENBLAS_FILE).starts_with("libmx_") ? 32 << 20 : 128 << 20;
constexpr size_t code_bytes = 32 << 20;
// For what other threads take between our test and OpenBLAS's request, such as a new arena of malloc's.
constexpr size_t margin_bytes = 64 << 20;

constinit std::atomic<int> blas_callers = 0;

bool can_map(size_t bytes) {
  void* block =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return block != MAP_FAILED && munmap(block, bytes) == 0;
}

bool is_limited(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

bool has_room_for(int buffers) {
  static const bool never_overcommits = std::ifstream("/proc/sys/vm/overcommit_memory").get() == '2';
  // Far cheaper than a mapping, which matters to batches of small matrices.
  const bool may_run_out = never_overcommits || is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
  return !may_run_out || can_map((buffers * buffer_bytes) + margin_bytes);
}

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

// OpenBLAS 0.3.34 gives wrong products if Arm's SME has vectors of other than 512 bits, and wrong
// eigenvectors if SVE's have 512. QEMU's default CPU has both.
bool has_vectors_that_openblas_gets_wrong() {
#ifdef __aarch64__
  const auto vector_bits = [](int request) {
    const int reply = prctl(request, 0, 0, 0, 0);
    return reply < 0 ? 0 : 8 * (reply & PR_SVE_VL_LEN_MASK);
  };
  constexpr int get_sme_length = 64;  // PR_SME_GET_VL, which older headers lack
  const int sme_bits = vector_bits(get_sme_length);
  return (sme_bits != 0 && sme_bits != 512) || vector_bits(PR_SVE_GET_VL) > 256;
#else
  return false;
#endif
}

// Only the environment can choose its kernels.
void* open_with_right_kernels(const std::filesystem::path& file) {
  constexpr const char* choice = "OPENBLAS_CORETYPE";
  const bool chooses_neon = has_vectors_that_openblas_gets_wrong() && std::getenv(choice) == nullptr;
  if (chooses_neon) setenv(choice, "ARMV8", 0);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (chooses_neon) unsetenv(choice);
  return library;
}

// A factorisation of any size takes a buffer, so the first caller will always find one.
void map_first_buffer(void* library) {
  using Routine = void (*)(const char*, const int*, double*, const int*, int*, size_t);
  const int side = 1;
  double matrix = 1;
  int status = 0;
  reinterpret_cast<Routine>(find_routine(library, "dpotrf_"))("L", &side, &matrix, &side, &status, 1);
}

int most_callers_of(void* library) {
  constexpr std::string_view key = "MAX_THREADS=";
  const std::string_view build =
      reinterpret_cast<const char* (*)()>(find_routine(library, "openblas_get_config"))();
  const size_t place = build.find(key);
  return place == std::string_view::npos
             ? 1
             : static_cast<int>(std::strtol(&build[place + key.size()], nullptr, 10));
}

void* load_openblas() {
  // It keeps one buffer for itself.
  constexpr size_t needed = code_bytes + (2 * buffer_bytes) + margin_bytes;
  require(can_map(needed), "out of memory: OpenBLAS needs ", needed >> 20, " MiB of address space");
  // OpenBLAS starts a thread for each further core that it sees. A fork that has begun by now skips the
  // handler that ends them, and its child would wait for them at exit.
  const OnOneCore no_threads;
  const SignalsBlocked if_it_starts_threads;
  void* library = open_with_right_kernels(*library_folder / MX_OPENBLAS_FILE);
  if (library == nullptr) fail("cannot load OpenBLAS: ", dlerror());
  serialise_fork_handlers();
  // libmx splits the work over its own team.
  reinterpret_cast<void (*)(int)>(find_routine(library, "openblas_set_num_threads"))(1);
  map_first_buffer(library);
  return library;
}

void* openblas() {
  static void* const library = load_openblas();
  return library;
}

}  // namespace

void* blas_routine(const char* name) { return find_routine(openblas(), name); }

BlasTurn::BlasTurn() {
  static const int most = most_callers_of(openblas());
  while (true) {
    int others = blas_callers;
    // Only the first buffer is known to exist.
    if (others > 0 && (others >= most || !has_room_for(others))) {
      blas_callers.wait(others);
    } else if (blas_callers.compare_exchange_weak(others, others + 1)) {
      return;
    }
  }
}

BlasTurn::~BlasTurn() {
  --blas_callers;
  blas_callers.notify_all();
}

}  // namespace mx
