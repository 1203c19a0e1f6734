#pragma once

#include <stdexcept>

#include "mx/common/text.h"

namespace mx {

/// Every failure that the library reports. The message says where, what, and what would be right.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The message of `error`, with the standard library's failures to allocate put in plain words.
const char* reason_of(const std::exception& error) noexcept;

[[noreturn]] void throw_error(std::initializer_list<TextPart> message);

/// Throws an Error whose message is the parts, printed one after another.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw_error({TextPart(parts)...});
}

/// Fails unless `condition` holds. The parts are printed only on failure.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]]
    fail(parts...);
}

/// Runs `body`; if it fails, puts `place()` and a colon before the message.
template <class Place, class Body>
decltype(auto) at_place(const Place& place, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    fail(place(), ": ", reason_of(error));
  }
}

}  // namespace mx
