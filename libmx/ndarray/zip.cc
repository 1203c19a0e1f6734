#include "zip.h"

#include <zlib.h>

#include "byte_reader.h"

namespace mx {
namespace {

constexpr uint16_t method_stored = 0;
constexpr uint16_t method_deflate = 8;
constexpr uint64_t best_deflate_ratio = 1032;
constexpr uint64_t most_unpacked_gib = 64;

struct Directory {
  uint64_t members;
  uint64_t offset;
};

Directory find_directory(std::string_view archive) {
  constexpr size_t end_record_size = 22;
  // The record's own numbers may look like its signature.
  const size_t end_record = archive.rfind("PK\x05\x06", archive.size() - end_record_size);
  require(end_record != std::string_view::npos && end_record + end_record_size <= archive.size(),
          "the zip archive is cut off: it has no directory");
  constexpr size_t locator_size = 20;
  if (end_record >= locator_size && archive.substr(end_record - locator_size).starts_with("PK\x06\x07")) {
    ByteReader record(archive, ByteReader(archive, end_record - 12).read<uint64_t>());
    record.take(32);
    const auto members = record.read<uint64_t>();
    record.take(8);
    return {members, record.read<uint64_t>()};
  }
  return {ByteReader(archive, end_record + 10).read<uint16_t>(),
          ByteReader(archive, end_record + 16).read<uint32_t>()};
}

// Sizes that overflow 32 bits stand in an extra field, in this order.
void read_zip64_sizes(ByteReader extra, std::initializer_list<uint64_t*> sizes) {
  while (extra.remaining() >= 4) {
    const auto kind = extra.read<uint16_t>();
    ByteReader field(extra.take(extra.read<uint16_t>()));
    for (uint64_t* size : sizes) {
      if (kind == 1 && *size == see_zip64) *size = field.read<uint64_t>();
    }
  }
}

ZipMember read_member(std::string_view archive, ByteReader& directory) {
  require(directory.take(10).starts_with("PK\x01\x02"), "the zip archive's directory is damaged");
  ZipMember member{};
  member.method = directory.read<uint16_t>();
  directory.take(4);  // time and date
  member.checksum = directory.read<uint32_t>();
  uint64_t stored_size = directory.read<uint32_t>();
  member.size = directory.read<uint32_t>();
  const auto name_size = directory.read<uint16_t>();
  const auto extra_size = directory.read<uint16_t>();
  const auto comment_size = directory.read<uint16_t>();
  directory.take(8);  // disk and file attributes
  uint64_t offset = directory.read<uint32_t>();
  member.name = directory.take(name_size);
  read_zip64_sizes(ByteReader(directory.take(extra_size)), {&member.size, &stored_size, &offset});
  directory.take(comment_size);

  ByteReader local(archive, offset);
  require(local.take(26).starts_with("PK\x03\x04"), "the zip archive is damaged at member ", member.name);
  const size_t local_name_size = local.read<uint16_t>();
  local.take(local_name_size + local.read<uint16_t>());
  member.stored = local.take(stored_size);
  return member;
}

// The claimed size may be a lie, so memory is filled only as fast as content comes.
void inflate_member(const ZipMember& member, std::string& content) {
  require(member.size / best_deflate_ratio <= member.stored.size(), "it claims an impossible size");
  content.reserve(member.size);
  z_stream stream{};
  require(inflateInit2(&stream, -MAX_WBITS) == Z_OK, "out of memory for zlib");
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(member.stored.data()));
  int status = Z_OK;
  while (status == Z_OK) {
    constexpr size_t step = size_t{1} << 20;
    content.resize(std::min<size_t>(member.size, stream.total_out + step));
    stream.next_out = reinterpret_cast<Bytef*>(content.data() + stream.total_out);
    stream.avail_out = content.size() - stream.total_out;
    stream.avail_in = std::min(step, member.stored.size() - stream.total_in);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  require(status == Z_STREAM_END && stream.total_out == member.size, "its compressed data is damaged");
}

}  // namespace

std::vector<ZipMember> list_zip(std::string_view archive) {
  const Directory directory = find_directory(archive);
  ByteReader reader(archive, directory.offset);
  std::vector<ZipMember> members;
  size_t stored_bytes = 0;
  uint64_t room = most_unpacked_gib << 30;
  for (uint64_t index = 0; index < directory.members; ++index) {
    const ZipMember& member = members.emplace_back(read_member(archive, reader));
    stored_bytes += member.stored.size();
    require(stored_bytes <= archive.size(), "the zip archive's members overlap");
    if (member.method == method_stored) continue;
    require(member.size <= room, "the zip archive's compressed members unpack to more than the limit of ",
            most_unpacked_gib, " GiB");
    room -= member.size;
  }
  return members;
}

std::string_view extract(const ZipMember& member, std::string& unpacked) {
  require(member.method == method_stored || member.method == method_deflate, "compression method ",
          member.method, " is not supported; only deflate is");
  if (member.method == method_deflate) inflate_member(member, unpacked);
  const std::string_view content = member.method == method_stored ? member.stored : unpacked;
  require(crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) == member.checksum,
          "it is damaged: the checksum is wrong");
  return content;
}

}  // namespace mx
