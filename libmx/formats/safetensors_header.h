#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mx/common/shape.h"

namespace mx {

inline constexpr std::string_view metadata_key = "__metadata__";
/// The key in the metadata which says that the arrays were saved without names.
inline constexpr std::string_view list_mark = "libmx.list";

/// What a header says of one tensor. No number is negative; nothing else has been checked.
struct TensorEntry {
  std::string name;
  std::string dtype;
  Dims shape;
  Dims offsets;
};

struct SafetensorsHeader {
  std::vector<TensorEntry> tensors;
  bool is_list = false;
};

SafetensorsHeader parse_safetensors_header(std::string_view json);

}  // namespace mx
