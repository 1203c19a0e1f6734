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

Directory find_directory(ByteSource& archive) {
  constexpr size_t end_record_size = 22;
  constexpr size_t locator_size = 20;
  constexpr uint64_t longest_tail = locator_size + end_record_size + 0xFFFF;  // with a comment
  const uint64_t tail_start = archive.size() - std::min(archive.size(), longest_tail);
  const std::string tail = ByteReader(archive, tail_start).take_at_most(longest_tail);
  // The record's own numbers may look like its signature.
  const size_t in_tail = tail.rfind("PK\x05\x06", tail.size() - end_record_size);
  require(in_tail != std::string::npos && in_tail + end_record_size <= tail.size(),
          "the zip archive is cut off: it has no directory");
  const uint64_t end_record = tail_start + in_tail;
  if (in_tail >= locator_size && tail.compare(in_tail - locator_size, 4, "PK\x06\x07") == 0) {
    ByteReader record(archive, ByteReader(archive, end_record - 12).read<uint64_t>());
    record.skip(32);
    const auto members = record.read<uint64_t>();
    record.skip(8);
    return {members, record.read<uint64_t>()};
  }
  return {ByteReader(archive, end_record + 10).read<uint16_t>(),
          ByteReader(archive, end_record + 16).read<uint32_t>()};
}

// Sizes that overflow 32 bits stand in an extra field, in this order.
void read_zip64_sizes(std::string_view fields, std::initializer_list<uint64_t*> sizes) {
  MemorySource source(fields);
  ByteReader extra(source);
  while (extra.remaining() >= 4) {
    const auto kind = extra.read<uint16_t>();
    const auto length = extra.read<uint16_t>();
    MemorySource content(fields.substr(extra.skip(length), length));
    ByteReader field(content);
    for (uint64_t* size : sizes) {
      if (kind == 1 && *size == see_zip64) *size = field.read<uint64_t>();
    }
  }
}

ZipMember read_member(ByteSource& archive, ByteReader& directory) {
  require(directory.take(10).starts_with("PK\x01\x02"), "the zip archive's directory is damaged");
  ZipMember member{};
  member.method = directory.read<uint16_t>();
  directory.skip(4);  // time and date
  member.checksum = directory.read<uint32_t>();
  member.stored_size = directory.read<uint32_t>();
  member.size = directory.read<uint32_t>();
  const auto name_size = directory.read<uint16_t>();
  const auto extra_size = directory.read<uint16_t>();
  const auto comment_size = directory.read<uint16_t>();
  directory.skip(8);  // disk and file attributes
  uint64_t offset = directory.read<uint32_t>();
  member.name = directory.take(name_size);
  read_zip64_sizes(directory.take(extra_size), {&member.size, &member.stored_size, &offset});
  directory.skip(comment_size);

  ByteReader local(archive, offset);
  require(local.take(26).starts_with("PK\x03\x04"), "the zip archive is damaged at member ", member.name);
  const size_t local_name_size = local.read<uint16_t>();
  local.skip(local_name_size + local.read<uint16_t>());
  member.start = local.skip(member.stored_size);
  return member;
}

class MemberContent final : public ByteSource {
 public:
  MemberContent(ByteSource& archive, const ZipMember& member) : archive_(archive), member_(member) {
    require(member.method == method_stored || is_deflated(), "compression method ", member.method,
            " is not supported; only deflate is");
    // A size that is a lie costs addresses, but memory is filled only as fast as content comes.
    require(!is_deflated() || member.size / best_deflate_ratio <= member.stored_size,
            "it claims an impossible size");
    require(!is_deflated() || inflateInit2(&stream_, -MAX_WBITS) == Z_OK, "out of memory for zlib");
  }
  MemberContent(const MemberContent&) = delete;
  MemberContent& operator=(const MemberContent&) = delete;
  ~MemberContent() override { inflateEnd(&stream_); }

  uint64_t size() const override { return is_deflated() ? member_.size : member_.stored_size; }

  void read(uint64_t /*position*/, char* target, size_t count) override {
    while (count > 0) {
      const size_t part = std::min(count, step);
      is_deflated() ? inflate_to(target, part) : archive_.read(member_.start + position_, target, part);
      checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(target), part);
      position_ += part;
      target += part;
      count -= part;
    }
  }

  void check() {
    for (ByteReader rest(*this, position_); rest.remaining() > 0;) rest.take_at_most(step);
    require(checksum_ == member_.checksum, "it is damaged: the checksum is wrong");
  }

 private:
  static constexpr size_t step = size_t{1} << 18;  // stays in the cache for the checksum

  bool is_deflated() const { return member_.method == method_deflate; }

  void inflate_to(char* target, size_t count) {
    stream_.next_out = reinterpret_cast<Bytef*>(target);
    stream_.avail_out = count;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        input_.resize(std::min<uint64_t>(step, member_.stored_size - stream_.total_in));
        archive_.read(member_.start + stream_.total_in, input_.data(), input_.size());
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        stream_.avail_in = input_.size();
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      require(status == Z_OK || (status == Z_STREAM_END && stream_.avail_out == 0),
              "its compressed data is damaged");
    }
  }

  ByteSource& archive_;
  const ZipMember& member_;
  z_stream stream_{};
  std::string input_;
  uint64_t position_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace

std::vector<ZipMember> list_zip(ByteSource& archive) {
  const Directory directory = find_directory(archive);
  ByteReader reader(archive, directory.offset);
  std::vector<ZipMember> members;
  size_t stored_bytes = 0;
  uint64_t room = most_unpacked_gib << 30;
  for (uint64_t index = 0; index < directory.members; ++index) {
    const ZipMember& member = members.emplace_back(read_member(archive, reader));
    stored_bytes += member.stored_size;
    require(stored_bytes <= archive.size(), "the zip archive's members overlap");
    if (member.method == method_stored) continue;
    require(member.size <= room, "the zip archive's compressed members unpack to more than the limit of ",
            most_unpacked_gib, " GiB");
    room -= member.size;
  }
  return members;
}

void extract(ByteSource& archive, const ZipMember& member, FunctionRef<void(ByteSource&)> reader) {
  MemberContent content(archive, member);
  reader(content);
  content.check();
}

}  // namespace mx
