#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mx {

/// Kinds of device, numbered as in the C ABI.
enum class DeviceType : uint8_t { cpu = 1, gpu = 2, cpu_pinned = 3, cpu_shared = 5 };

/// Where an array lives.
struct Context {
  DeviceType type = DeviceType::cpu;
  int id = 0;

  /// From the two integers of the C ABI; fails on an unknown device type.
  static Context from_codes(int type, int id);
  /// From text such as "cpu(0)".
  static Context parse(std::string_view source);

  friend bool operator==(const Context&, const Context&) = default;
};

void append_text(std::string& out, const Context& context);

}  // namespace mx
