#include "graph_writer.h"

#include <protozero/pbf_writer.hpp>

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "mx/operator/onnx.h"

// The numbers of fields and of attributes' types are those of onnx.proto.

namespace mx::onnx_file {
namespace {

enum class Spelling : uint8_t { integer, real, word };

Spelling spelling_of(std::string_view item) {
  if (item == "inf" || item == "-inf" || item == "nan") return Spelling::real;
  if (item.find_first_not_of("0123456789+-.e") != item.npos || item.find_first_of("0123456789") == item.npos)
    return Spelling::word;
  return item.find_first_of(".e") == item.npos ? Spelling::integer : Spelling::real;
}

std::string attribute_message(const Attribute& attribute) {
  const bool is_list = attribute.value.starts_with('(');
  const auto items = is_list ? split_tuple(attribute.value) : std::vector<std::string_view>{attribute.value};
  const Spelling kind = items.empty() ? Spelling::integer : spelling_of(items[0]);
  // The fields of floats, integers and text follow each other, alone and in lists, and so do their types.
  const uint32_t type = (kind == Spelling::real ? 1 : kind == Spelling::integer ? 2 : 3) + (is_list ? 5 : 0);
  std::string message = bytes_field(1, attribute.key) + integer_field(20, type);
  protozero::pbf_writer fields(message);
  for (const std::string_view item : items) {
    if (kind == Spelling::real) fields.add_float(type + 1, static_cast<float>(parse_real(item)));
    if (kind == Spelling::integer) fields.add_int64(type + 1, parse_integer(item));
    if (kind == Spelling::word) fields.add_bytes(type + 1, item.data(), item.size());
  }
  return message;
}

DType result_dtype(std::string_view op, const WrittenList& inputs, size_t output) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, op) > 0;
  };
  if (is_among({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})) return DType::boolean;
  if (is_among({"Shape", "ArgMax", "ArgMin", "NonMaxSuppression"}) || (op == "TopK" && output == 1))
    return DType::int64;
  return inputs[op == "Where" ? 1 : 0].dtype;
}

}  // namespace

int Written::rank() const {
  require(shapes.at(0).has_rank(), "the number of its axes depends on data");
  return shapes[0].rank();
}

Dims Written::sizes(int64_t axis) const {
  Dims by_example;
  for (const Shape& shape : shapes)
    by_example.push_back(shape.has_rank() ? shape[shape.axis(axis)] : unknown_size);
  return by_example;
}

std::optional<int64_t> Written::fixed_size(int64_t axis) const {
  const Dims all = sizes(axis);
  const bool is_fixed =
      !all.empty() && all[0] != unknown_size && std::ranges::count(all, all[0]) == std::ssize(all);
  return is_fixed ? std::optional(all[0]) : std::nullopt;
}

Shape Written::common_shape() const {
  Shape shape;
  for (int axis = 0; axis < rank(); ++axis) shape.push_back(fixed_size(axis).value_or(unknown_size));
  return shape;
}

std::string GraphWriter::unique_name(const std::string& wanted) {
  std::string name = wanted.empty() ? "unnamed" : wanted;
  while (const int earlier = name_counts_[name]++) name += text("_", earlier);
  return name;
}

void GraphWriter::add_node(std::string_view op, const WrittenList& inputs, const Attributes& attributes,
                           const std::vector<std::string>& outputs, const std::string& more_fields) {
  std::string message = bytes_field(3, unique_name(layer_)) + bytes_field(4, op) + more_fields;
  for (const Written& input : inputs) message += bytes_field(1, input.name);
  for (const std::string& output : outputs) message += bytes_field(2, output);
  for (const Attribute& attribute : attributes) message += bytes_field(5, attribute_message(attribute));
  nodes_ += bytes_field(1, message);
}

Written GraphWriter::add_weight(const std::string& name, const NDArray& array) {
  weights.emplace_back(name, array);
  return {this, name, array.dtype(), {array.shape()}};
}

Written GraphWriter::add_constant(const View& values) {
  Written& known =
      constants_[text(values.shape, values.dtype, std::string_view(values.as<char>(), values.bytes()))];
  if (known.name.empty()) {
    const NDArray array({values.shape, values.dtype});
    copy(values, array.view());
    known = add_weight(unique_name(layer_ + "_constant"), array);
  }
  return known;
}

void GraphWriter::add_literal(const std::string& name, const View& values) {
  const std::string tensor =
      tensor_header(name, {values.shape, values.dtype}) + bytes_field(9, {values.as<char>(), values.bytes()});
  add_node("Constant", {}, {}, {name},
           bytes_field(5, bytes_field(1, "value") + integer_field(20, 4) + bytes_field(5, tensor)));
}

std::string GraphWriter::nodes_of(FunctionRef<void()> body) {
  std::string outer = std::exchange(nodes_, {});
  body();
  return std::exchange(nodes_, std::move(outer));
}

std::string field_start(uint32_t number, size_t size) {
  std::string start;
  protozero::add_varint_to_buffer(
      &start, protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&start, size);
  return start;
}

std::string bytes_field(uint32_t number, std::string_view bytes) {
  return field_start(number, bytes.size()).append(bytes);
}

std::string integer_field(uint32_t number, int64_t value) {
  std::string field;
  protozero::pbf_writer(field).add_int64(number, value);
  return field;
}

std::string tensor_header(const std::string& name, const TensorType& type) {
  std::string header;
  for (const int64_t size : type.shape) header += integer_field(1, size);
  return header + integer_field(2, onnx_code(type.dtype)) + bytes_field(8, name);
}

std::string value_info(const std::string& name, const TensorType& type) {
  if (type.dtype == DType::unknown) return bytes_field(1, name);
  std::string axes;
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    const int64_t size = type.shape[axis];
    axes += bytes_field(
        1, size == unknown_size ? bytes_field(2, text(name, "_axis", axis)) : integer_field(1, size));
  }
  const std::string tensor = integer_field(1, onnx_code(type.dtype)) + bytes_field(2, axes);
  return bytes_field(1, name) + bytes_field(2, bytes_field(1, tensor));
}

WrittenList nodes(std::string_view op, const WrittenList& inputs, const Attributes& attributes,
                  size_t outputs) {
  GraphWriter* const writer = inputs[0].writer;
  WrittenList results;
  std::vector<std::string> names;
  for (size_t output = 0; output < outputs; ++output) {
    names.push_back(writer->unique_name(writer->layer() + "_output"));
    results.push_back({writer, names.back(), result_dtype(op, inputs, output)});
  }
  writer->add_node(op, inputs, attributes, names);
  return results;
}

Written node(std::string_view op, const WrittenList& inputs, const Attributes& attributes) {
  return nodes(op, inputs, attributes, 1)[0];
}

Written number(const Written& like, const Scalar& value, const Shape& shape) {
  value.require_fit(like.dtype, "a constant");
  const ScratchView converted(shape, like.dtype);
  value.fill(converted);
  return like.writer->add_constant(converted);
}

Written integers(const Written& like, const Dims& list) {
  return like.writer->add_constant(view_of(list.data(), {std::ssize(list)}));
}

Written cast(const Written& x, DType dtype) {
  return x.dtype == dtype
             ? x
             : Written{x.writer, node("Cast", {x}, {{"to", onnx_code(dtype)}}).name, dtype, x.shapes};
}

Written widened(const Written& x) { return size_of(x.dtype) == 1 ? cast(x, DType::int32) : x; }

Written operator+(const Written& a, const Written& b) { return node("Add", {a, b}); }
Written operator-(const Written& a, const Written& b) { return node("Sub", {a, b}); }
Written operator*(const Written& a, const Written& b) { return node("Mul", {a, b}); }
Written operator/(const Written& a, const Written& b) { return node("Div", {a, b}); }

Written slice(const Written& x, int64_t axis, int64_t begin, int64_t end) {
  return node("Slice", {x, integers(x, {begin}), integers(x, {end}), integers(x, {axis})});
}

Written add_up(const WrittenList& parts) {
  Written total = widened(parts[0]);
  for (const Written& part : std::span(parts).subspan(1)) total = total + widened(part);
  return total;
}

Written concat(const WrittenList& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : node("Concat", parts, {{"axis", axis}});
}
Written reshape(const Written& x, const Dims& shape) { return node("Reshape", {x, integers(x, shape)}); }
Written unsqueeze(const Written& x, const Dims& axes) {
  return axes.empty() ? x : node("Unsqueeze", {x, integers(x, axes)});
}

Written clipped_indices(const Written& given, const Written& last) {
  // A float beyond int64 may be cast to any number.
  const Written x = is_floating(given.dtype) ? cast(given, compute_dtype(given.dtype)) : given;
  const Written bounded = is_floating(x.dtype) ? node("Clip", {x, number(x, 0), number(x, 0x1p62)}) : x;
  return node("Clip", {cast(bounded, DType::int64), number(last, 0), reshape(last, {})});
}

Written size_of_axis(const Written& x, int64_t axis) {
  if (const std::optional<int64_t> size = x.fixed_size(axis)) return integers(x, {*size});
  return node("Shape", {x}, {{"start", axis}, {"end", axis == -1 ? max_rank : axis + 1}});
}

Written positions_along(const Written& x, int64_t axis) {
  const Written size = reshape(size_of_axis(x, axis), {});
  return node("Range", {number(size, 0), size, number(size, 1)});
}

}  // namespace mx::onnx_file
