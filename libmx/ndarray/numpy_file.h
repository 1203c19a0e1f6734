#pragma once

#include "mx/ndarray/array_file.h"

namespace mx {

inline bool is_npy(std::string_view bytes) { return bytes.starts_with("\x93NUMPY"); }
inline bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

NDArray parse_npy(std::string_view bytes);

/// A zip of `.npy` members, as NumPy and MXNet 2.0 write it. Members called arr_0, arr_1, ... have no names.
ArrayList parse_npz(std::string_view bytes);

}  // namespace mx
