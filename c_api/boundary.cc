#include "boundary.h"

#include "mx/common/error_kind.h"

namespace mx {
namespace {

constinit thread_local const char* last_error = "";

struct ErrorText {
  ~ErrorText() { last_error = ""; }

  std::string text;
};

// Bindings choose the class of their exception by the start of the message.
std::string with_kind_in_front(std::string message, std::string_view prefix) {
  for (const std::string_view kind : error_kinds) {
    for (size_t place = message.find(kind); place != std::string::npos; place = message.find(kind)) {
      message.erase(place, kind.size());
      prefix = kind.substr(1);
    }
  }
  return text(prefix, valid_utf8(message));
}

}  // namespace

void set_last_error(const char* message, const char* prefix) noexcept {
  try {
    std::string& kept = per_thread([] { return ErrorText(); }).text;
    kept = with_kind_in_front(message, prefix);
    last_error = kept.c_str();
  } catch (const std::exception&) {
    last_error = "out of memory";
  }
}

std::vector<std::string> read_texts(const char* const* items, int64_t count, const char* name) {
  std::vector<std::string> texts;
  for (const char* item : read_list(items, count, name)) {
    require(item != nullptr, "argument ", name, "[", texts.size(), "] is NULL");
    texts.emplace_back(item);
  }
  return texts;
}

const char** ReturnedTexts::set(std::vector<std::string> texts) {
  texts_ = std::move(texts);
  pointers_.clear();
  for (const std::string& item : texts_) pointers_.push_back(item.c_str());
  pointers_.push_back(nullptr);  // so that even an empty array has an address
  return pointers_.data();
}

void ReturnedTexts::give(std::vector<std::string> texts, uint32_t* count, const char*** out) {
  deref(count, "out_size") = texts.size();
  deref(out, "out") = set(std::move(texts));
}

}  // namespace mx

const char* MXGetLastError() { return mx::last_error; }

const char* NNGetLastError() { return MXGetLastError(); }

void NNAPISetLastError(const char* msg) { mx::set_last_error(msg == nullptr ? "unknown error" : msg, ""); }
