#pragma once

#include <vector>

#include "byte_source.h"
#include "mx/common/function_ref.h"

namespace mx {

/// In a field of 32 bits, says that the value is in the 64-bit extension.
constexpr uint32_t see_zip64 = 0xFFFFFFFF;

struct ZipMember {
  std::string name;
  uint64_t start;
  uint64_t stored_size;  ///< As it lies in the archive, perhaps compressed.
  uint64_t size;         ///< Once extracted.
  uint32_t checksum;
  uint16_t method;
};

/// The members of a zip archive, which may use the 64-bit extensions.
std::vector<ZipMember> list_zip(ByteSource& archive);

/// Calls `reader` with the content of a member, which it must read from its start and without gaps. Then
/// checks all of it against its checksum.
void extract(ByteSource& archive, const ZipMember& member, FunctionRef<void(ByteSource&)> reader);

}  // namespace mx
