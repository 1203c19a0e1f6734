#include <cstdio>
#include <filesystem>

#include "check.h"

namespace mx::test {
namespace {

struct Registered {
  std::string file;
  const char* name;
  void (*body)();
};

std::vector<Registered>& all_tests() {
  static std::vector<Registered> tests;
  return tests;
}

}  // namespace

Test::Test(const char* name, void (*body)(), std::source_location place) {
  all_tests().push_back({std::filesystem::path(place.file_name()).stem(), name, body});
}

void check_fails(std::string_view part, FunctionRef<void()> body, std::source_location place) {
  std::string message = "no failure";
  try {
    body();
  } catch (const Error& error) {
    message = error.what();
  }
  require(message.find(part) != std::string::npos, "line ", place.line(), " expected '", part,
          "', but got: ", message);
}

}  // namespace mx::test

/// Runs the tests in the files whose names start with the argument, or all.
int main(int count, char** arguments) {
  int passed = 0;
  int failed = 0;
  for (const auto& test : mx::test::all_tests()) {
    if (count > 1 && !test.file.starts_with(arguments[1])) continue;
    try {
      test.body();
      ++passed;
    } catch (const std::exception& error) {
      std::printf("FAILED %s: %s: %s\n", test.file.c_str(), test.name, error.what());
      ++failed;
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}
