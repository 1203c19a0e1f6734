#include "mx/model/files.h"

#include <strings.h>

#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>

#include "mx/common/error.h"
#include "mx/common/file.h"
#include "mx/common/text_decoder.h"

namespace mx {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;
using Epoch = std::optional<int64_t>;

// The first is preferred.
constexpr std::array array_endings = {".params", ".safetensors", ".npz"};

size_t rank_of_ending(const fs::path& path) {
  return std::ranges::find(array_endings, path.extension()) - array_endings.begin();
}

bool has_array_ending(const fs::path& path) { return rank_of_ending(path) < array_endings.size(); }

// A path that cannot be looked at counts as missing.
fs::file_type type_of_file(const fs::path& path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  return error ? fs::file_type::not_found : type;
}

// Without white space, and without a byte-order mark or anything else that is not ASCII.
std::string start_of_text(const fs::path& path) {
  std::string start(1 << 16, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  if (TextDecoder::is_utf16(start)) std::erase(start, '\0');
  std::erase_if(start, [](char letter) {
    return static_cast<unsigned char>(letter) > 127 || std::isspace(letter) != 0;
  });
  return start;
}

bool is_symbol_file(const fs::path& path) {
  if (path.string().ends_with("symbol.json")) return true;
  const std::string start = path.extension() == ".json" ? start_of_text(path) : "";
  return start.find("\"nodes\":") != std::string::npos || start.find("\"arg_nodes\":") != std::string::npos;
}

std::string prefix_of_symbol(const fs::path& symbol) {
  const std::string stem = symbol.stem();
  const bool is_marked = stem.ends_with("-symbol") || stem.ends_with("_symbol") || stem.ends_with(".symbol");
  return is_marked ? stem.substr(0, stem.size() - std::string_view("-symbol").size()) : stem;
}

/// What a name such as net-0007.params says.
struct ParamsName {
  explicit ParamsName(const fs::path& params) : prefix(params.stem()) {
    const size_t mark = prefix.find_last_not_of("0123456789");
    if (mark == std::string::npos || (prefix[mark] != '-' && prefix[mark] != '_')) return;
    int64_t number = 0;
    if (std::from_chars(&prefix[mark + 1], prefix.data() + prefix.size(), number).ec != std::errc()) return;
    epoch = number;
    prefix.resize(mark);
  }

  std::string prefix;
  Epoch epoch;
};

Paths paths_where(Paths paths, FunctionRef<bool(const fs::path&)> holds) {
  std::erase_if(paths, [&](const fs::path& path) { return !holds(path); });
  return paths;
}

std::string file_names(const Paths& paths) {
  std::vector<std::string> names;
  for (const fs::path& path : paths) names.push_back(path.filename());
  return name_list(names);
}

bool is_one_series(const Paths& paths) {
  return !paths.empty() && std::ranges::all_of(paths, [&](const fs::path& path) {
    return ParamsName(path).prefix == ParamsName(paths[0]).prefix;
  });
}

// Empty if there are no checkpoints and no epoch is asked for.
fs::path pick_epoch(const Paths& checkpoints, Epoch epoch, const fs::path& model) {
  const Paths wanted = paths_where(
      checkpoints, [&](const fs::path& path) { return !epoch || ParamsName(path).epoch == epoch; });
  if (!wanted.empty()) {
    return std::ranges::min(wanted, {}, [](const fs::path& path) {
      return std::pair(-ParamsName(path).epoch.value_or(0), rank_of_ending(path));
    });
  }
  require(!epoch, model.string(), " has no epoch ", epoch, "; it has ", file_names(checkpoints));
  return {};
}

struct ModelFolder {
  explicit ModelFolder(const fs::path& folder) {
    std::error_code error;  // what cannot be listed holds nothing
    for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, error)) {
      // Archives from macOS have a hidden file beside each real one.
      if (const std::string name = entry.path().filename(); !name.starts_with('.'))
        entries.push_back(folder / name);
    }
    std::ranges::sort(entries);
    files = paths_where(entries,
                        [](const fs::path& path) { return type_of_file(path) == fs::file_type::regular; });
    symbols = paths_where(files, [](const fs::path& path) { return is_symbol_file(path); });
    arrays = paths_where(files, [](const fs::path& path) { return has_array_ending(path); });
  }

  // Empty if there is none.
  fs::path symbol_called(const std::string& prefix) const {
    const auto found = std::ranges::find(symbols, prefix, prefix_of_symbol);
    return found == symbols.end() ? fs::path() : *found;
  }

  // resnet-50.params is not epoch 50 of "resnet" if it has a symbol of its own.
  fs::path symbol_for(const fs::path& params) const {
    const fs::path own = symbol_called(params.stem());
    return own.empty() ? symbol_called(ParamsName(params).prefix) : own;
  }

  Paths checkpoints(const std::string& prefix) const {
    return paths_where(arrays, [&](const fs::path& path) {
      return path.stem() == prefix ||
             (ParamsName(path).prefix == prefix && symbol_called(path.stem()).empty());
    });
  }

  Paths entries;
  Paths files;
  Paths symbols;
  Paths arrays;
};

ModelFiles locate_from_symbol(const ModelFolder& folder, const fs::path& symbol, Epoch epoch) {
  if (const Paths named = folder.checkpoints(prefix_of_symbol(symbol)); !named.empty())
    return {symbol, pick_epoch(named, epoch, symbol)};
  const auto unclaimed = [&](const char* ending) {
    return paths_where(folder.arrays, [&](const fs::path& path) {
      return path.extension() == ending && folder.symbol_for(path).empty();
    });
  };
  const Paths loose = unclaimed(unclaimed(".params").empty() ? ".safetensors" : ".params");
  const fs::path params = pick_epoch(is_one_series(loose) ? loose : Paths(), epoch, symbol);
  return {symbol, params, params};
}

ModelFiles locate_from_params(const ModelFolder& folder, const fs::path& params, Epoch epoch) {
  require(!epoch || ParamsName(params).epoch == epoch, params.string(), " is not epoch ", epoch,
          "; give the prefix, or no epoch");
  if (const fs::path symbol = folder.symbol_for(params); !symbol.empty()) return {symbol, params};
  const fs::path only_symbol = folder.symbols.size() == 1 ? folder.symbols[0] : fs::path();
  return {only_symbol, params, only_symbol};
}

ModelFiles locate_onnx(const fs::path& file, Epoch epoch) {
  require(!epoch, file.string(), " is an ONNX file, which has no epochs");
  return {file};
}

ModelFiles locate_in_folder(const fs::path& path, Epoch epoch) {
  const ModelFolder folder(path);
  if (folder.symbols.size() == 1) return locate_from_symbol(folder, folder.symbols[0], epoch);
  const Paths onnx = paths_where(folder.files, [](const fs::path& file) { return is_onnx_file(file); });
  const Paths& models = folder.symbols.empty() ? onnx : folder.symbols;
  require(models.size() <= 1, path.string(), " holds several models; name one of ", file_names(models));
  if (!onnx.empty()) return locate_onnx(onnx[0], epoch);
  if (folder.entries.size() == 1 && folder.files.size() == 1)
    return locate_from_params(folder, folder.files[0], epoch);
  require(is_one_series(folder.arrays), path.string(), " holds no symbol file; it has ",
          folder.entries.empty() ? "no files" : file_names(folder.entries));
  return {"", pick_epoch(folder.arrays, epoch, path)};
}

ModelFiles locate_both(const fs::path& model, Epoch epoch) {
  const fs::file_type type = type_of_file(model);
  const ModelFolder folder(model.parent_path());
  if (type == fs::file_type::regular) {
    if (is_onnx_file(model)) return locate_onnx(model, epoch);
    // A safetensors file may start with a brace too, as a part of its first number.
    const std::string start = start_of_text(model);
    const bool is_json =
        model.extension() == ".json" || (start.starts_with("{\"") && std::isalnum(start[2]) != 0);
    return is_json ? locate_from_symbol(folder, model, epoch) : locate_from_params(folder, model, epoch);
  }
  require(type == fs::file_type::directory || type == fs::file_type::not_found, model.string(),
          " is no regular file; save the model to one first");
  const std::string name = model.filename();
  std::vector<std::string> nearby;
  for (const fs::path& symbol : folder.symbols) {
    const std::string prefix = prefix_of_symbol(symbol);
    nearby.push_back(model.parent_path() / prefix);
    if (name.empty() || (name != prefix && name != symbol.stem() && name != prefix + "-")) continue;
    require(ModelFolder(model).symbols.empty(), model.string(),
            " is both a prefix and a model's folder; name a symbol file");
    return locate_from_symbol(folder, symbol, epoch);
  }
  if (type == fs::file_type::directory) return locate_in_folder(model, epoch);
  const Paths checkpoints = folder.checkpoints(name);
  const fs::path onnx = model.string() + ".onnx";
  if (checkpoints.empty() && type_of_file(onnx) == fs::file_type::regular) return locate_onnx(onnx, epoch);
  require(!checkpoints.empty(), "there is no file or folder ", model.string(), ", and no ", model.string(),
          "-symbol.json", nearby.empty() ? "" : text("; did you mean ", name_list(nearby), "?"));
  return locate_from_params(folder, pick_epoch(checkpoints, epoch, model), {});
}

// Several epochs are the record of a training run, of which none may be lost.
fs::path params_to_save(const Paths& checkpoints, const fs::path& prefix) {
  std::set<int64_t> epochs;
  for (const fs::path& path : checkpoints) epochs.insert(ParamsName(path).epoch.value_or(0));
  if (epochs.size() == 1) return pick_epoch(checkpoints, {}, prefix);
  const std::string number = text(epochs.empty() ? 0 : static_cast<uint64_t>(*epochs.rbegin()) + 1);
  return text(prefix.string(), "-", std::string(4 - std::min<size_t>(number.size(), 4), '0'), number,
              ".params");
}

}  // namespace

bool is_onnx_file(const std::string& path) {
  return strcasecmp(fs::path(path).extension().c_str(), ".onnx") == 0;
}

ModelFiles locate_model(const std::string& path, std::optional<int64_t> epoch, const std::string& params) {
  require(!path.empty(), "the path of the model is empty");
  require(params.empty() || !epoch, "give either a parameter file or an epoch, not both");
  const ModelFiles found = locate_both(local_path(path), epoch);
  return params.empty() ? found : ModelFiles{found.symbol, params};
}

ModelFiles files_to_save(const std::string& path) {
  fs::path target = local_path(path);
  require(!path.empty(), "the path to save the model to is empty");
  if (type_of_file(target) == fs::file_type::directory || !target.has_filename()) {
    const Paths symbols = ModelFolder(target).symbols;
    require(symbols.size() <= 1, path, " holds several models; name one of ", file_names(symbols));
    const bool is_prefix_too = type_of_file(target.string() + "-symbol.json") == fs::file_type::regular;
    if (!is_prefix_too || !symbols.empty()) target = symbols.empty() ? target / "model" : symbols[0];
  }
  const ModelFolder folder(target.parent_path());
  const auto symbol_or_new = [&](const fs::path& old, const std::string& prefix) {
    return old.empty() ? target.parent_path() / (prefix + "-symbol.json") : old;
  };
  if (has_array_ending(target))
    return {symbol_or_new(folder.symbol_for(target), ParamsName(target).prefix), target};
  const bool is_json = target.extension() == ".json";
  const std::string prefix = is_json ? prefix_of_symbol(target) : target.filename().string();
  return {is_json ? target : symbol_or_new(folder.symbol_called(prefix), prefix),
          params_to_save(folder.checkpoints(prefix), target.parent_path() / prefix)};
}

Checkpoint::Checkpoint(const ArrayList& list) {
  for (size_t index = 0; index < list.names.size(); ++index) {
    const std::string& key = list.names[index];
    if (list.arrays[index].is_none()) continue;
    const InputKind marked = key.starts_with("aux:") ? InputKind::auxiliary : InputKind::arguments;
    const InputKind kind = key.starts_with("arg:") || key.starts_with("aux:") ? marked : InputKind::all;
    const std::string name = key.substr(kind == InputKind::all ? 0 : 4);
    // MXNet's programs write a name twice if two variables share it.
    const InputKind earlier = kinds.try_emplace(name, kind).first->second;
    require(earlier == kind, "the parameters hold ", name, " twice, the second time as '", key,
            "'; remove one");
    arrays[name] = list.arrays[index];
  }
}

Checkpoint Checkpoint::load(const std::string& path) {
  const ArrayList list = load_array_list(path);
  require(list.names.size() == list.arrays.size(), path, " holds no parameters: its arrays have no names");
  return at_place([&] { return path; }, [&] { return Checkpoint(list); });
}

}  // namespace mx
