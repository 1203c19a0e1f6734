#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mx/ndarray/ndarray.h"

namespace mx {

class AtomicFile;

/// The content of a `.params` file. `names` is empty, or has one name for each array.
struct ArrayList {
  std::vector<NDArray> arrays;
  std::vector<std::string> names;
};

/// Reads MXNet's list format in every generation, `.npy`, `.npz` and safetensors, told apart by
/// their first bytes. Every size is checked before anything is allocated. Values go straight from a regular
/// file into their arrays.
ArrayList parse_array_list(std::string_view bytes);
ArrayList load_array_list(const std::string& path);

/// Writes the list format of MXNet 1.9.1. The old file stays whole if this fails.
void save_array_list(const std::string& path, const ArrayList& list);
/// The same, but safetensors, `.npz` or `.npy` if the path ends so. Fails if that cannot hold the list.
void save_array_list_by_ending(const std::string& path, const ArrayList& list);
/// The same, to a file that the caller commits.
void write_array_list(AtomicFile& file, const ArrayList& list);

/// One record of the list format, on its own.
std::string array_to_bytes(const NDArray& array);
NDArray array_from_bytes(std::string_view bytes);

}  // namespace mx
