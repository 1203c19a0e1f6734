#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mx {

/// In a field of 32 bits, says that the value is in the 64-bit extension.
constexpr uint32_t see_zip64 = 0xFFFFFFFF;

struct ZipMember {
  std::string_view name;
  std::string_view stored;  ///< As it lies in the archive, perhaps compressed.
  uint64_t size;            ///< Once extracted.
  uint32_t checksum;
  uint16_t method;
};

/// The members of a zip archive, which may use the 64-bit extensions.
std::vector<ZipMember> list_zip(std::string_view archive);

/// The content of a member, checked against its checksum. It lies in the archive, or else in `unpacked`.
std::string_view extract(const ZipMember& member, std::string& unpacked);

}  // namespace mx
