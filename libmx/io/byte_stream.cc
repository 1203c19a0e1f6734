#include "byte_stream.h"

#include <zlib.h>

namespace mx::io {
namespace {

constexpr size_t block_size = 1 << 16;

}  // namespace

struct ByteStream::Inflater {
  Inflater() {
    constexpr int gzip_wrapper = 16;
    if (inflateInit2(&stream, MAX_WBITS + gzip_wrapper) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  std::string input;
  bool is_between_members = false;
};

ByteStream::ByteStream(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {
  if (file_->read(0, 2) == "\x1F\x8B") inflater_ = std::make_unique<Inflater>();
}

ByteStream::~ByteStream() = default;

std::string ByteStream::next_block() {
  std::string block = file_->read(position_, block_size);
  position_ += block.size();
  return block;
}

bool ByteStream::append_to(std::string& out) {
  const size_t before = out.size();
  if (!is_gzipped()) return out.append(next_block()).size() > before;
  z_stream& stream = inflater_->stream;
  out.resize(before + block_size);
  stream.next_out = reinterpret_cast<Bytef*>(out.data() + before);
  stream.avail_out = block_size;
  while (stream.avail_out == block_size) {
    if (stream.avail_in == 0) {
      inflater_->input = next_block();
      stream.next_in = reinterpret_cast<Bytef*>(inflater_->input.data());
      stream.avail_in = inflater_->input.size();
      if (stream.avail_in == 0 && inflater_->is_between_members) break;
    }
    const int status = inflate(&stream, Z_NO_FLUSH);
    require(status != Z_BUF_ERROR, path(), ": the gzip data is cut short at byte ", position_);
    require(status == Z_OK || status == Z_STREAM_END, path(), ": the gzip data is damaged near byte ",
            position_ - stream.avail_in);
    inflater_->is_between_members = status == Z_STREAM_END;
    if (status == Z_STREAM_END) inflateReset(&stream);
  }
  out.resize(out.size() - stream.avail_out);
  return out.size() > before;
}

}  // namespace mx::io
