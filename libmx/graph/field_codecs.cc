#include <cmath>

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/common/shape_mode.h"
#include "mx/graph/fields.h"
#include "mx/graph/scalar.h"

#define MX_DTYPE_WORDS \
  "'bfloat16', 'bool', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'"

namespace mx {
namespace {

void parse(std::string_view source, bool& target) { target = parse_bool(source); }
void parse(std::string_view source, int64_t& target) { target = parse_integer(source); }
void parse(std::string_view source, double& target) { target = parse_real(source); }
void parse(std::string_view source, Scalar& target) { target = Scalar::parse(source); }
void parse(std::string_view source, std::string& target) { target = source; }
void parse(std::string_view source, Dims& target) { target = parse_dims(source); }

void parse(std::string_view source, int& target) {
  const int64_t number = parse_integer(source);
  target = static_cast<int>(number);
  require(target == number, "'", source, "' is out of range");
}

void parse(std::string_view source, float& target) {
  const double number = parse_real(source);
  target = static_cast<float>(number);
  require(std::isinf(target) == std::isinf(number), "'", source, "' is out of range for float32");
}

void parse(std::string_view source, Shape& target) {
  target = is_none(source) ? Shape::unknown() : shape_from_user(parse_dims(source));
}

void parse(std::string_view source, DType& target) {
  const std::optional<DType> dtype = dtype_from_name(source);
  if (!dtype) fail("expected one of ", MX_DTYPE_WORDS, ", not '", source, "'");
  target = *dtype;
}

void parse(std::string_view source, std::optional<Context>& target) {
  target = source.empty() || is_none(source) ? std::nullopt : std::optional(Context::parse(source));
}

template <class T>
void parse(std::string_view source, std::optional<T>& target) {
  target.reset();
  if (!is_none(source)) parse(source, target.emplace());
}

template <class T>
void parse(std::string_view source, std::vector<T>& target) {
  target.clear();
  for (const std::string_view item : split_tuple(source)) parse(item, target.emplace_back());
}

// Bindings that generate code expect quotes around the defaults of integers and words.
template <class T>
std::string print(const T& value) {
  if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T> || std::is_same_v<T, Scalar>) {
    return text(value);
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, DType> || std::is_same_v<T, std::string>) {
    return text("'", value, "'");
  } else {
    std::string items;
    for (const auto& item : value) items += text(items.empty() ? "" : ",", item);
    return text("[", items, "]");
  }
}

template <class T>
std::string print(const std::optional<T>& value) {
  if constexpr (std::is_same_v<T, Context>) {
    return "''";
  } else {
    if (value) return print(*value);
    return print(T()).starts_with('\'') ? "'None'" : "None";
  }
}

template <class T>
void check_range(const T& value, double low, double high) {
  if constexpr (std::is_arithmetic_v<T>) {
    require(static_cast<double>(value) >= low, "it must be at least ", low, ", not ", value);
    require(static_cast<double>(value) <= high, "it must be at most ", high, ", not ", value);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) check_range(*value, low, high);
  } else if constexpr (requires { value.begin(); }) {
    for (const auto& item : value) check_range(item, low, high);
  }
}

template <class T>
constexpr FieldCodec make_codec(const char* type_name) {
  return {type_name, [](std::string_view source, void* target) { parse(source, *static_cast<T*>(target)); },
          [](const void* target) { return print(*static_cast<const T*>(target)); },
          [](const void* target, double low, double high) {
            check_range(*static_cast<const T*>(target), low, high);
          }};
}

}  // namespace

#define MX_CODEC(Type, type_name)                                    \
  template <>                                                        \
  const FieldCodec& codec_of<Type>() {                               \
    static constexpr FieldCodec codec = make_codec<Type>(type_name); \
    return codec;                                                    \
  }

MX_CODEC(bool, "boolean")
MX_CODEC(int, "int")
MX_CODEC(int64_t, "int")
MX_CODEC(float, "float")
MX_CODEC(double, "double")
MX_CODEC(Scalar, "double")
MX_CODEC(std::string, "string")
MX_CODEC(DType, "{" MX_DTYPE_WORDS "}")
MX_CODEC(Dims, "Shape(tuple)")
MX_CODEC(Shape, "Shape(tuple)")
MX_CODEC(std::optional<bool>, "boolean or None")
MX_CODEC(std::optional<int>, "int or None")
MX_CODEC(std::optional<int64_t>, "int or None")
MX_CODEC(std::optional<float>, "float or None")
MX_CODEC(std::optional<double>, "double or None")
MX_CODEC(std::optional<Scalar>, "double or None")
MX_CODEC(std::optional<DType>, "{None, " MX_DTYPE_WORDS "}")
MX_CODEC(std::optional<Dims>, "Shape or None")
MX_CODEC(std::optional<Context>, "string")
MX_CODEC(std::vector<float>, "tuple of <float>")
MX_CODEC(std::vector<double>, "tuple of <double>")
MX_CODEC(std::vector<std::optional<int64_t>>, "Shape(tuple)")

}  // namespace mx
