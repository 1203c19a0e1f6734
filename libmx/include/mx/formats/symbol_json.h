#pragma once

#include "mx/symbol/symbol.h"

namespace mx {

/// The version of MXNet whose ABI and files libmx follows.
inline constexpr int mxnet_version = 10901;

/// Reads the symbol JSON of any MXNet version, and upgrades old conventions.
Symbol symbol_from_json(std::string_view json);
Symbol load_symbol(const std::string& path);

/// Writes what MXNet 1.9.1 would.
std::string symbol_to_json(const Symbol& symbol);
void save_symbol(const std::string& path, const Symbol& symbol);

}  // namespace mx
