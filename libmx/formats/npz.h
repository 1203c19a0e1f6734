#pragma once

#include "byte_source.h"
#include "byte_writer.h"
#include "mx/formats/array_file.h"

namespace mx {

inline bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

/// The name of an array. As in NumPy, those that have none are called arr_0, arr_1, ...
std::string name_in_file(const ArrayList& list, size_t index);
bool are_placeholder_names(const std::vector<std::string>& names);

/// A zip of `.npy` members, as NumPy, SciPy and MXNet 2.0 write it.
ArrayList read_npz(ByteSource& source);

/// What in `list` this format cannot hold; empty if there is nothing. Its arrays must have types, and
/// distinct names or none.
std::string npz_obstacle(const ArrayList& list);
void write_npz(ByteSink sink, const ArrayList& list);

}  // namespace mx
