#include "mx/io/recordio.h"

#include <utility>

#include "mx/common/file.h"
#include "text/cells.h"
#include "text/line_reader.h"

namespace mx::io {
namespace {

constexpr uint32_t magic = 0xCED7230A;
constexpr std::string_view magic_bytes = "\x0A\x23\xD7\xCE";
constexpr int length_bits = 29;

enum class Part : uint8_t { whole, first, middle, last };

struct ChunkHeader {
  uint32_t marker = magic;
  uint32_t part_and_length = 0;

  Part part() const { return static_cast<Part>(part_and_length >> length_bits); }
  uint32_t length() const { return part_and_length & ((1U << length_bits) - 1); }
};

uint64_t padded(uint64_t length) { return (length + 3) / 4 * 4; }

void append_chunk(std::string& out, Part part, std::string_view bytes) {
  const ChunkHeader header{
      magic, (static_cast<uint32_t>(part) << length_bits) | static_cast<uint32_t>(bytes.size())};
  out.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(bytes);
  out.resize(padded(out.size()));
}

[[noreturn]] void fail_on_marker(const InputFile& file, uint64_t position) {
  require(position == 0, file.path(), ", byte ", position,
          ": no record starts here; the file is damaged, or the index belongs to another");
  const std::string_view guess = file.is_streamed() ? "" : guess_content(file.read(0, 64));
  fail(file.path(), ", byte 0: this is not a RecordIO file", guess.empty() ? "" : "; it seems to be ", guess);
}

/// The last seek of this thread that no read has followed yet.
struct Seek {
  uint64_t reader = 0;
  uint64_t position = 0;
};
thread_local Seek last_seek;

}  // namespace

std::string chunks_of(std::string_view record) {
  require(record.size() < (1U << length_bits), "a record must be shorter than 2^", length_bits,
          " bytes, but this has ", record.size());
  std::string out;
  out.reserve(padded(record.size()) + sizeof(ChunkHeader));
  size_t start = 0;
  for (size_t at = 0; (at = record.find(magic_bytes, at)) != std::string_view::npos; at += 4) {
    if (at % 4 != 0) continue;
    append_chunk(out, start == 0 ? Part::first : Part::middle, record.substr(start, at - start));
    start = at + 4;
  }
  append_chunk(out, start == 0 ? Part::whole : Part::last, record.substr(start));
  return out;
}

std::optional<uint64_t> read_record(const InputFile& file, uint64_t position, std::string* record) {
  if (record != nullptr) record->clear();
  const auto check = [&](bool condition, const char* problem) {
    require(condition, file.path(), ", byte ", position, ": the record ", problem);
  };
  for (uint64_t at = position;;) {
    ChunkHeader header;
    const size_t header_bytes = file.read(at, &header, sizeof(header));
    const bool is_start = at == position;
    if (header_bytes == 0 && is_start) return std::nullopt;
    if (header.marker != magic) fail_on_marker(file, at);
    check(header_bytes == sizeof(header), "is cut short by the end of the file");
    const Part part = header.part();
    const uint64_t end = at + sizeof(header) + header.length();
    // A writer may have added to the file since it was opened.
    check(end <= file.size() || end <= file.current_size(), "is cut short by the end of the file");
    check(is_start ? part <= Part::first : part == Part::middle || part == Part::last,
          "is damaged: its parts are out of order");
    if (record != nullptr) {
      if (!is_start) record->append(magic_bytes);
      const size_t before = record->size();
      record->resize(before + header.length());
      check(file.read(at + sizeof(header), record->data() + before, header.length()) == header.length(),
            "is cut short by the end of the file");
    }
    at += sizeof(header) + padded(header.length());
    if (part == Part::whole || part == Part::last) return at;
  }
}

void read_index(std::shared_ptr<const InputFile> index, const InputFile& records,
                FunctionRef<void(std::string_view, uint64_t)> visit) {
  LineReader lines(std::move(index));
  const auto check = [&](bool condition, const auto&... parts) {
    require(condition, lines.path(), ", line ", lines.number(), ": ", parts...);
  };
  for (std::string_view line; lines.next(line);) {
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (line.empty()) continue;
    const size_t gap = line.rfind(line.find('\t') == std::string_view::npos ? ' ' : '\t');
    const std::optional<int64_t> offset =
        gap == std::string_view::npos ? std::nullopt : integer_in(trim(line.substr(gap)));
    if (!offset || *offset < 0) check(false, "expected a key and an offset, not ", quoted(line));
    const auto position = static_cast<uint64_t>(*offset);
    // A writer may have added to the file since it was opened.
    check(position < records.size() || position < records.current_size(), "offset ", position,
          " is past the end of ", records.path(),
          "; that is cut short, or the index belongs to another file");
    const bool may_lack_digits = !lines.has_line_end() && position > 0 && position <= records.size() / 10;
    check(!may_lack_digits, "the file ends without a line break, so the offset ", position,
          " may be cut short; if it is whole, add the line break");
    visit(line.substr(0, gap), position);
  }
}

std::string& RecordReader::buffer_of_this_thread() {
  const std::lock_guard lock(buffers_mutex_);
  return buffers_[std::this_thread::get_id()];
}

const std::string* RecordReader::read() {
  std::string& record = buffer_of_this_thread();
  std::unique_lock turn(stream_turn_, std::defer_lock);
  if (file_.is_streamed()) turn.lock();
  const bool follows_seek = last_seek.reader == id_;
  uint64_t position = follows_seek ? std::exchange(last_seek, {}).position : cursor_.load();
  while (const std::optional<uint64_t> next = read_record(file_, position, &record)) {
    if (follows_seek) cursor_ = *next;
    // The exchange fails if another thread has taken this record meanwhile.
    if (follows_seek || cursor_.compare_exchange_strong(position, *next)) return &record;
  }
  return nullptr;
}

void RecordReader::seek(uint64_t position) {
  require(position <= file_.size() || position <= padded(file_.current_size()), file_.path(), ", byte ",
          position, ": the file has only ", file_.size(),
          " bytes; it is cut short, or the index belongs to another");
  if (file_.is_streamed()) {
    const std::lock_guard turn(stream_turn_);
    file_.read(position, 0);  // fails if that lies behind
  }
  last_seek = {id_, position};
  cursor_ = position;
}

}  // namespace mx::io
