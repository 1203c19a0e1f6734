#pragma once

#include <map>
#include <optional>

#include "mx/formats/array_file.h"
#include "mx/symbol/symbol.h"

/// \file
/// A model on disk: PREFIX-symbol.json beside PREFIX-0007.params, or one ONNX file, which counts as the
/// symbol.

namespace mx {

/// A path is empty if there is no such file.
struct ModelFiles {
  std::string symbol;
  std::string params;
  std::string guessed;  ///< The one of the two that was taken only because nothing else lies in its folder.
};

/// It goes by the ending.
bool is_onnx_file(const std::string& path);

/// Finds at least one of the files from a prefix, from either of them, or from their folder. The last epoch
/// is the default. With `params`, only the symbol is looked for.
ModelFiles locate_model(const std::string& path, std::optional<int64_t> epoch, const std::string& params);

/// The files to write, so that `locate_model(path)` finds them.
ModelFiles files_to_save(const std::string& path);

using NamedArrays = std::map<std::string, NDArray>;

/// The content of a parameter file, by the names of variables.
struct Checkpoint {
  /// Takes the arrays called "arg:NAME", "aux:NAME" or "NAME".
  explicit Checkpoint(const ArrayList& list);
  static Checkpoint load(const std::string& path);

  NamedArrays arrays;
  std::map<std::string, InputKind> kinds;  ///< InputKind::all where the file does not say.
};

}  // namespace mx
