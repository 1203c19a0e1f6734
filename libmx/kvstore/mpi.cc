#include "mpi.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <sstream>

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/common/threads.h"

namespace mx::kvstore::mpi {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// These are laid down by the MPI 5.0 standard. Its handles are pointers with small values.
constexpr const char* library_name = "libmpi_abi.so.1";
constexpr intptr_t world = 0x101;
constexpr intptr_t byte_type = 0x247;
constexpr int any_source = -1;
constexpr int thread_multiple = 4096;
struct Status {
  int source;
  std::array<int, 7> rest;
};

constexpr int tag = 0;

void* library = nullptr;
bool owns_initialisation = false;

// Resolved when libmx is loaded: its own path may be relative, and the program may change folder.
const fs::path own_folder = [] {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&start), &self);
  std::error_code ignored;
  return fs::canonical(self.dli_fname, ignored).parent_path();
}();

// pip puts MPI in PREFIX/lib, libmx in PREFIX/lib/python3.x/site-packages/mx/lib, and mpiexec in PREFIX/bin.
std::string find_library() {
  if (std::string named = environment_text("MX_MPI_LIBRARY"); !named.empty()) return named;
  std::error_code ignored;
  std::vector<fs::path> folders;
  if (own_folder.parent_path().parent_path().filename() == "site-packages")
    folders.push_back(own_folder / "../../../..");
  std::istringstream search_path(environment_text("PATH"));
  for (std::string entry; std::getline(search_path, entry, ':');) {
    const fs::path folder = entry;
    if (folder.is_absolute() && fs::exists(folder / "mpiexec", ignored)) folders.push_back(folder / "../lib");
  }
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / library_name, ignored)) return fs::canonical(folder / library_name);
  }
  return library_name;
}

/// The arguments must have exactly the sizes of the function's parameters.
template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  require(function != nullptr, "the MPI library has no function ", name);
  const int code = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  require(code == 0, name, " failed with code ", code);
}

/// For a function whose last parameter is a request.
template <class... Arguments>
void call_and_wait(const char* name, Arguments... arguments) {
  Request request = nullptr;
  call(name, arguments..., &request);
  wait(request);
}

int ask(const char* name) {
  int answer = 0;
  call(name, &answer);
  return answer;
}

int64_t patience_seconds() {
  static const int64_t seconds = environment_integer("MX_KVSTORE_TIMEOUT", 1800);
  require(seconds > 0 && seconds <= 1'000'000'000, "MX_KVSTORE_TIMEOUT is ", seconds,
          "; it must be a number of seconds from 1 to 1000000000");
  return seconds;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* loaded, size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(loaded->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

// A process has one connection to its launcher. Two libraries that share it hang or crash.
void refuse_second_library() {
  const void* own = dlsym(library, "MPI_Initialized");
  for (const std::string& path : loaded_libraries()) {
    void* other = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (other == nullptr) continue;
    void* question = dlsym(other, "MPI_Initialized");
    int is_running = 0;
    if (question != nullptr && question != own) reinterpret_cast<int (*)(int*)>(question)(&is_running);
    dlclose(other);
    require(is_running == 0, path.empty() ? "the program" : path,
            " has started another MPI library, and a process can join a job only once. To use a distributed "
            "KVStore beside mpi4py or the like, build that against ",
            library_name);
  }
}

}  // namespace

bool has_launcher() {
  return std::ranges::any_of(std::array{"PMI_FD", "PMI_PORT", "PMI_RANK", "PMIX_RANK"},
                             [](const char* name) { return !environment_text(name).empty(); });
}

void start() {
  patience_seconds();
  library = dlopen(find_library().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(
        "a distributed KVStore needs MPI: run 'pip install mpich', which is libmx's extra [dist], or set "
        "MX_MPI_LIBRARY to the path of a ",
        library_name, " (", dlerror(), ")");
  }
  require(dlsym(library, "MPI_Abi_get_version") != nullptr, find_library(),
          " is not an MPI library with the standard ABI of MPI 5; run 'pip install mpich'");
  if (ask("MPI_Initialized") == 0) {
    if (has_launcher()) refuse_second_library();
    int provided = 0;
    call("MPI_Init_thread", nullptr, nullptr, thread_multiple, &provided);
    owns_initialisation = true;
  }
  require(ask("MPI_Query_thread") == thread_multiple, "a distributed KVStore needs MPI_THREAD_MULTIPLE");
}

void finish() {
  if (owns_initialisation) call("MPI_Finalize");
}

bool is_finished() { return ask("MPI_Finalized") != 0; }

void end_job(const std::string& reason) {
  std::fprintf(stderr, "libmx: %s\n", reason.c_str());
  // The launcher ends the other ranks. After MPI_Abort it might drop the message.
  std::_Exit(1);
}

Clock::duration patience() { return std::chrono::seconds(patience_seconds()); }

std::string patience_text() { return text("after ", patience_seconds(), " seconds (MX_KVSTORE_TIMEOUT)"); }

bool is_complete(Request& request) {
  int flag = 0;
  call("MPI_Test", &request, &flag, nullptr);
  return flag != 0;
}

// Sleeping, unlike yielding, gets the core back at once from a thread that computes.
void wait(Request request, Clock::duration limit) {
  const Clock::time_point began = Clock::now();
  Clock::time_point last_busy = began;
  for (Clock::time_point asked = began; !is_complete(request); asked = Clock::now()) {
    const Clock::time_point now = Clock::now();
    if (now - began > limit) end_job(text("gave up waiting for another rank ", patience_text()));
    // MPI moves data only inside its calls, so a slow one means that data is flowing.
    if (now - asked > 20us) last_busy = now;
    if (now - last_busy > 50us)
      std::this_thread::sleep_for(std::min<Clock::duration>((now - last_busy) / 8, 2ms));
  }
}

std::thread start_thread(const std::function<void()>& body) {
  return start_without_signals([body] {
    try {
      body();
    } catch (const std::exception& error) {
      end_job(error.what());  // the other ranks would wait for this thread
    }
  });
}

Communicator::Communicator() {
  call_and_wait("MPI_Comm_idup", world, &handle_);
  call("MPI_Comm_rank", handle_, &rank_);
  call("MPI_Comm_size", handle_, &size_);
}

void Communicator::broadcast(void* data, int64_t bytes) const {
  call_and_wait("MPI_Ibcast_c", data, bytes, byte_type, 0, handle_);
}

void Communicator::all_to_all(const void* pieces, void* received, int64_t piece_bytes) const {
  call_and_wait("MPI_Ialltoall_c", pieces, piece_bytes, byte_type, received, piece_bytes, byte_type, handle_);
}

void Communicator::all_gather(const void* piece, void* received, int64_t piece_bytes) const {
  call_and_wait("MPI_Iallgather_c", piece, piece_bytes, byte_type, received, piece_bytes, byte_type, handle_);
}

std::vector<std::string> Communicator::all_gather(const std::string& own, Clock::duration limit) const {
  const int64_t length = std::ssize(own);
  constexpr int64_t length_bytes = sizeof(length);
  std::vector<int64_t> lengths(size_);
  Request request = nullptr;
  call("MPI_Iallgather_c", &length, length_bytes, byte_type, lengths.data(), length_bytes, byte_type, handle_,
       &request);
  wait(request, limit);

  std::vector<int64_t> offsets(size_ + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  std::string joined(offsets.back(), '\0');
  call_and_wait("MPI_Iallgatherv_c", own.data(), length, byte_type, joined.data(), lengths.data(),
                offsets.data(), byte_type, handle_);
  std::vector<std::string> texts(size_);
  for (int rank = 0; rank < size_; ++rank) texts[rank] = joined.substr(offsets[rank], lengths[rank]);
  return texts;
}

Request Communicator::send(std::span<const char> message, int target) const {
  Request request = nullptr;
  call("MPI_Isend_c", message.data(), std::ssize(message), byte_type, target, tag, handle_, &request);
  return request;
}

std::optional<std::pair<Bytes, int>> Communicator::try_receive() const {
  int has_come = 0;
  Status status{};
  call("MPI_Iprobe", any_source, tag, handle_, &has_come, &status);
  if (has_come == 0) return std::nullopt;
  int64_t bytes = 0;
  call("MPI_Get_count_c", &status, byte_type, &bytes);
  Bytes message(bytes);
  call_and_wait("MPI_Irecv_c", message.data(), bytes, byte_type, status.source, tag, handle_);
  return std::pair(std::move(message), status.source);
}

}  // namespace mx::kvstore::mpi
