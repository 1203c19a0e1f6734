#include "mx/common/error.h"

#include <new>

namespace mx {

void throw_error(std::initializer_list<TextPart> message) { throw Error(join_parts(message)); }

const char* reason_of(const std::exception& error) noexcept {
  const bool is_about_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
                               dynamic_cast<const std::length_error*>(&error) != nullptr;
  return is_about_memory ? "out of memory" : error.what();
}

}  // namespace mx
