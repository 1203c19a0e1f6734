#pragma once

#include <source_location>

#include "mx/common/error.h"
#include "mx/common/function_ref.h"

namespace mx::test {

/// A global of this type adds a test.
struct Test {
  Test(const char* name, void (*body)(), std::source_location place = std::source_location::current());
};

inline void check(bool condition, std::source_location place = std::source_location::current()) {
  require(condition, "the check on line ", place.line(), " failed");
}

/// `body` must fail with a message that contains `part`.
void check_fails(std::string_view part, FunctionRef<void()> body,
                 std::source_location place = std::source_location::current());

}  // namespace mx::test
