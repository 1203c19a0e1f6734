#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "mx/plugin.h"
#include "mx/plugin/simd.hpp"

/// \file
/// Shapes, dtypes and errors.

namespace mx::plugin {

using Shape = std::vector<int64_t>;

/// Numbered as MXDType.
enum class DType : int8_t {
  unknown = -1,
  float32,
  float64,
  float16,
  uint8,
  int32,
  int8,
  int64,
  boolean,
  bfloat16 = 12
};

template <class T>
inline constexpr DType dtype_of = std::is_same_v<T, float>     ? DType::float32
                                  : std::is_same_v<T, double>  ? DType::float64
                                  : std::is_same_v<T, uint8_t> ? DType::uint8
                                  : std::is_same_v<T, int32_t> ? DType::int32
                                  : std::is_same_v<T, int8_t>  ? DType::int8
                                  : std::is_same_v<T, int64_t> ? DType::int64
                                  : std::is_same_v<T, bool>    ? DType::boolean
                                                               : DType::unknown;

inline const char* name_of(DType dtype) {
  constexpr std::array names = {"float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"};
  if (dtype == DType::bfloat16) return "bfloat16";
  return static_cast<size_t>(dtype) < names.size() ? names[static_cast<size_t>(dtype)] : "unknown";
}

/// Words, numbers, dtypes and shapes, one after another, as attributes spell them.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  [[maybe_unused]] const auto append = [&]<class T>(const T& part) {
    if constexpr (std::is_same_v<T, bool>) {
      out += part ? "True" : "False";
    } else if constexpr (std::is_same_v<T, DType>) {
      out += name_of(part);
    } else if constexpr (std::is_arithmetic_v<T>) {
      std::array<char, 32> digits{};
      out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), part).ptr);
    } else if constexpr (std::is_convertible_v<T, std::span<const int64_t>>) {
      out += '(';
      for (size_t axis = 0; axis < part.size(); ++axis)
        out += (axis > 0 ? ", " : "") + std::to_string(part[axis]);
      out += part.size() == 1 ? ",)" : ")";
    } else {
      out += part;
    }
  };
  (append(parts), ...);
  return out;
}

/// The caller gets the parts as a message, after the operator's name.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(text(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

namespace detail {

/// Ends a function early with this status; for -1, the library has the message.
struct Status {
  int code;
};

inline void check(int status) {
  if (status != 0) throw Status{status};  // NOLINT(bugprone-std-exception-baseclass)
}

/// No exception may reach the library, which may have another C++ runtime.
template <class Body>
int guard(MXPluginCall* call, const Body& body) noexcept {
  try {
    check(learn_instruction_set(call));
    body();
    return 0;
  } catch (const Status& status) {
    return status.code;
  } catch (const std::exception& error) {
    return call->host->fail(call, error.what());
  } catch (...) {
    return call->host->fail(call, "it threw an exception of an unknown type");
  }
}

}  // namespace detail
}  // namespace mx::plugin
