#pragma once

#include <string_view>

#include "mx/common/function_ref.h"
#include "mx/common/tensor.h"

namespace mx {

using ByteSink = FunctionRef<void(std::string_view)>;

/// Writes a little-endian value.
template <class T>
void write(ByteSink sink, T value) {
  sink({reinterpret_cast<const char*>(&value), sizeof(T)});
}

inline std::string_view bytes_of(const View& values) { return {values.as<char>(), values.bytes()}; }

}  // namespace mx
