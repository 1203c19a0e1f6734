#include "zip_writer.h"

#include <zlib.h>

#include "mx/common/text.h"
#include "zip.h"

namespace mx {
namespace {

constexpr uint16_t zip64_version = 45;

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (write([&](std::string_view part) { bytes += part; }, numbers), ...);
  return bytes;
}

template <class... Sizes>
std::string zip64_field(Sizes... sizes) {
  constexpr uint16_t kind = 1;
  return packed(kind, uint16_t{8 * sizeof...(sizes)}, uint64_t{sizes}...);
}

// What a member's own header and its entry in the directory have in common.
std::string description(std::string_view name, uint32_t checksum, std::string_view extra) {
  const uint16_t flags = name == valid_utf8(name) ? 1 << 11 : 0;  // whether the name is UTF-8
  constexpr uint16_t method_stored = 0;
  constexpr uint32_t earliest_time = 0x21 << 16;  // equal arrays give equal files
  return packed(zip64_version, flags, method_stored, earliest_time, checksum, see_zip64, see_zip64,
                static_cast<uint16_t>(name.size()), static_cast<uint16_t>(extra.size()));
}

}  // namespace

void ZipWriter::add(std::string_view name, std::initializer_list<std::string_view> parts) {
  uint64_t size = 0;
  uint32_t checksum = 0;
  for (const std::string_view part : parts) {
    size += part.size();
    // A null address would make zlib start again.
    if (!part.empty()) checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  const std::string sizes = zip64_field(size, size);
  const std::string header = text("PK\x03\x04", description(name, checksum, sizes), name, sizes);
  sink_(header);
  for (const std::string_view part : parts) sink_(part);

  const std::string place = zip64_field(size, size, position_);
  const std::string no_comment_disk_or_attributes(10, '\0');
  directory_ += text("PK\x01\x02", packed(zip64_version), description(name, checksum, place),
                     no_comment_disk_or_attributes, packed(see_zip64), name, place);
  position_ += header.size() + size;
  ++members_;
}

void ZipWriter::finish(std::string_view comment) {
  constexpr uint32_t first_disk = 0;
  // NumPy knows an empty archive only if it starts with the plain end record.
  if (members_ > 0) {
    constexpr uint64_t rest_of_record = 44;
    constexpr uint32_t disks = 1;
    sink_(directory_);
    sink_("PK\x06\x06" + packed(rest_of_record, zip64_version, zip64_version, first_disk, first_disk,
                                members_, members_, uint64_t{directory_.size()}, position_));
    sink_("PK\x06\x07" + packed(first_disk, uint64_t{position_ + directory_.size()}, disks));
  }
  const std::string counts_size_and_offset(12, members_ > 0 ? '\xFF' : '\0');
  sink_(text("PK\x05\x06", packed(first_disk), counts_size_and_offset,
             packed(static_cast<uint16_t>(comment.size())), comment));
}

}  // namespace mx
