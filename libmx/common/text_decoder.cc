#include "mx/common/text_decoder.h"

#include <cerrno>
#include <cstdint>

#include "mx/common/error.h"
#include "mx/common/fork.h"

namespace mx {

TextDecoder::~TextDecoder() {
  const ForkDelay takes_a_lock;
  if (from_utf16_ != nullptr) iconv_close(from_utf16_);
}

std::string TextDecoder::decoded(std::string_view content) {
  TextDecoder decoder;
  std::string out;
  decoder.append(content, out);
  decoder.append({}, out);
  return out;
}

void TextDecoder::append(std::string_view block, std::string& out) {
  constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
  pending_ += block;
  if (!has_started_) {
    if (pending_.size() < utf8_mark.size() && !block.empty()) return;
    has_started_ = true;
    if (pending_.starts_with(utf8_mark)) {
      pending_.erase(0, utf8_mark.size());
    } else if (is_utf16(pending_)) {
      const ForkDelay takes_a_lock;
      iconv_t opened = iconv_open("UTF-8", "UTF-16");
      require(reinterpret_cast<intptr_t>(opened) != -1,
              "this system's iconv cannot read UTF-16; save the file as UTF-8");
      from_utf16_ = opened;
    }
  }
  if (from_utf16_ == nullptr) {
    out += pending_;
    pending_.clear();
    return;
  }
  size_t unread = pending_.size();
  size_t room = 2 * unread;
  out.resize(out.size() + room);
  char* source = pending_.data();
  char* target = out.data() + out.size() - room;
  const bool is_valid = iconv(from_utf16_, &source, &unread, &target, &room) != SIZE_MAX || errno == EINVAL;
  out.resize(out.size() - room);
  pending_.erase(0, pending_.size() - unread);
  require(is_valid, "the text is not valid UTF-16");
  require(!block.empty() || pending_.empty(), "the file ends within a character");
}

}  // namespace mx
