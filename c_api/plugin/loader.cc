#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>

#include "../handles.h"
#include "description.h"
#include "mx/common/fork.h"

namespace mx::plugin {
namespace {

/// Tells a file from one that has taken its place.
using FileIdentity = std::array<int64_t, 5>;

FileIdentity identity_of(const struct stat& status) {
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

// The system's loader maps a file that is cut short, and dies when it touches the missing part.
void check_shared_library(const std::string& path, uint64_t size) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "it cannot be read");
  const auto read = [&](auto& record, uint64_t offset) {
    return file.seekg(static_cast<int64_t>(offset))
        .read(reinterpret_cast<char*>(&record), sizeof(record))
        .good();
  };
  ElfW(Ehdr) header{};
  require(read(header, 0) && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0,
          "it is not a shared library; 'mx build-op' makes one from a source file");
  require(header.e_phentsize == sizeof(ElfW(Phdr)), "it is not a shared library for this machine");
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    ElfW(Phdr) segment{};
    require(read(segment, header.e_phoff + (index * sizeof(segment))) && segment.p_offset <= size &&
                segment.p_filesz <= size - segment.p_offset,
            "the file is cut short");
  }
}

const MXPlugin& plugin_in(void* library) {
  const auto entry = reinterpret_cast<decltype(&mx_plugin)>(dlsym(library, "mx_plugin"));
  if (entry == nullptr) {
    require(dlsym(library, "_opVersion") == nullptr && dlsym(library, "_opRegSize") == nullptr,
            "it is an extension in MXNet's own format (lib_api.h), which libmx does not load; port its "
            "operators to mx/plugin.hpp");
    fail("it is not a plugin of libmx: it does not define mx_plugin");
  }
  const MXPlugin* plugin = entry();
  require(plugin != nullptr, "its mx_plugin failed");
  require(plugin->version >= 1 && plugin->version <= MX_PLUGIN_VERSION, "it was built for version ",
          plugin->version, " of the plugin interface, but this libmx has versions 1 to ", MX_PLUGIN_VERSION,
          "; rebuild it with 'mx build-op'");
  require(plugin->size == sizeof(MXPlugin), "it gives its size as ", plugin->size,
          ", but sizeof(struct MXPlugin) is ", sizeof(MXPlugin));
  return *plugin;
}

class Loader {
 public:
  /// Returns the names of the operators.
  std::vector<std::string> load(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) fail(std::generic_category().message(errno));
    require(S_ISREG(status.st_mode), "it is not a file");
    check_shared_library(path, status.st_size);

    const std::lock_guard lock(mutex_);
    // Without a slash, the system would search its own folders.
    std::unique_ptr<void, int (*)(void*)> library(
        dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose);
    if (library == nullptr) fail(dlerror());
    auto known = loaded_.find(library.get());
    if (known == loaded_.end()) {
      Loaded fresh{identity_of(status), add_operators(plugin_in(library.get()))};
      const ForkDelay whole;
      known = loaded_.emplace(library.release(), std::move(fresh)).first;
    }
    require(
        known->second.file == identity_of(status),
        "it has changed since it was loaded, and its operators cannot be replaced; start the program again");
    std::vector<std::string> names;
    for (const auto& description : known->second.operators) names.push_back(description->forward.name);
    return names;
  }

 private:
  using Descriptions = std::vector<std::unique_ptr<Description>>;

  struct Loaded {
    FileIdentity file;
    Descriptions operators;
  };

  static Descriptions add_operators(const MXPlugin& plugin) {
    Descriptions descriptions;
    std::vector<const Definition*> definitions;
    for (const MXPluginOperator* op : read_list(plugin.operators, plugin.num_operators, "operators")) {
      Description& description =
          *descriptions.emplace_back(std::make_unique<Description>(deref(op, "operators[i]")));
      define_operators(description);
      definitions.push_back(&description.forward);
    }
    require(!definitions.empty(), "it declares no operators");
    Registry::extend(definitions);
    return descriptions;
  }

  CallMutex mutex_;  // a plugin may load those that it builds on
  std::map<void*, Loaded> loaded_;
};

}  // namespace
}  // namespace mx::plugin

int MXLoadLib(const char* path, unsigned verbose) {
  using namespace mx;
  return guard([&] {
    static auto* const loader = new plugin::Loader;
    const std::string file = read_text(path, "path");
    const std::vector<std::string> names =
        at_place([&] { return text("cannot load ", file); }, [&] { return loader->load(file); });
    if (verbose != 0) std::fputs(text("Loaded ", name_list(names), " from ", file, "\n").c_str(), stderr);
  });
}
