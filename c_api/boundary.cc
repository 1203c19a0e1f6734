#include "boundary.h"

namespace mx {
namespace {

constinit thread_local const char* last_error = "";

struct ErrorText {
  ~ErrorText() { last_error = ""; }

  std::string text;
};

}  // namespace

void set_last_error(const char* message, const char* prefix) noexcept {
  try {
    std::string& kept = per_thread([] { return ErrorText(); }).text;
    kept = prefix + valid_utf8(message);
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
