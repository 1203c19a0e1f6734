#include "messages.h"

#include <protozero/pbf_reader.hpp>

#include "mx/common/error.h"

// The numbers of fields are those of onnx.proto.

namespace mx::onnx_file {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// A part of two bytes in the file takes a hundred in memory.
constexpr int64_t most_parts = 1 << 23;

constexpr uint32_t bytes(uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::length_delimited);
}
constexpr uint32_t varint(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::fixed64); }

std::string_view view_from(pbf_reader& field) {
  const auto view = field.get_view();
  return {view.data(), view.size()};
}

pbf_reader fields_of(std::string_view message) { return {message.data(), message.size()}; }

// Writers may pack a repeated field or not.
void read_integers(pbf_reader& field, FunctionRef<void(int64_t)> take) {
  if (field.wire_type() == pbf_wire_type::varint) return take(field.get_int64());
  for (const int64_t number : field.get_packed_int64()) take(number);
}

void read_floats(pbf_reader& field, FunctionRef<void(double)> take) {
  if (field.wire_type() == pbf_wire_type::fixed32) return take(field.get_float());
  for (const float number : field.get_packed_float()) take(number);
}

/// The field `number` of `message` that holds bytes, or nothing.
std::optional<std::string_view> part_of(std::string_view message, uint32_t number) {
  pbf_reader field = fields_of(message);
  return field.next(number, pbf_wire_type::length_delimited) ? std::optional(view_from(field)) : std::nullopt;
}

int64_t integer_of(std::string_view message, uint32_t number, int64_t fallback) {
  pbf_reader field = fields_of(message);
  return field.next(number, pbf_wire_type::varint) ? field.get_int64() : fallback;
}

std::string_view domain_from(std::string_view name) { return name == "ai.onnx" ? "" : name; }

void read_opset(std::string_view message, int64_t& opset) {
  if (domain_from(part_of(message, 1).value_or("")).empty()) opset = integer_of(message, 2, 0);
}

void add_size(Dims& shape, int64_t size) {
  require(shape.size() < max_rank, "a tensor has more than ", max_rank, " axes");
  shape.push_back(size);
}

ValueInfo parse_value_info(std::string_view message) {
  const std::optional<std::string_view> tensor = part_of(part_of(message, 2).value_or(""), 1);
  ValueInfo info{part_of(message, 1).value_or(""), tensor.has_value(), integer_of(tensor.value_or(""), 1, 0)};
  if (const std::optional<std::string_view> shape = part_of(tensor.value_or(""), 2)) {
    info.shape = Shape();
    // Exporters also write 0 and -1 for a dynamic axis.
    for (pbf_reader axis = fields_of(*shape); axis.next(1, pbf_wire_type::length_delimited);) {
      const int64_t size = integer_of(view_from(axis), 1, 0);
      add_size(info.shape, size > 0 ? size : unknown_size);
    }
  }
  return info;
}

class Parser {
 public:
  ModelMessage parse(std::string_view message) {
    for (pbf_reader field = fields_of(message); next(field);) {
      switch (field.tag_and_type()) {
        case bytes(7): model_.graph = parse_graph(view_from(field), 0); break;
        case bytes(8): read_opset(view_from(field), model_.opset); break;
        case bytes(25): model_.functions.push_back(parse_function(view_from(field))); break;
        default: field.skip();
      }
    }
    require(model_.graph != nullptr, "it holds no graph");
    return std::move(model_);
  }

 private:
  bool next(pbf_reader& field) {
    require(++parts_ <= most_parts, "it has more than ", most_parts, " fields");
    return field.next();
  }

  std::shared_ptr<const Tensor> parse_tensor(std::string_view message) {
    Tensor tensor{.message = message};
    for (pbf_reader field = fields_of(message); field.next();) {
      switch (field.tag_and_type()) {
        case varint(1):
        case bytes(1): read_integers(field, [&](int64_t size) { add_size(tensor.shape, size); }); break;
        case varint(2): tensor.dtype = field.get_int64(); break;
        case bytes(8): tensor.name = view_from(field); break;
        case bytes(9): tensor.raw = view_from(field); break;
        case bytes(13): {
          const std::string_view entry = view_from(field);
          const std::string_view key = part_of(entry, 1).value_or("");
          if (key == "location" || key == "offset" || key == "length")
            tensor.external[key] = part_of(entry, 2).value_or("");
          break;
        }
        default: field.skip();
      }
    }
    return std::make_shared<const Tensor>(std::move(tensor));
  }

  void add_attribute(AttributeMessages& attributes, std::string_view message, int depth) {
    enum Type : uint8_t { real = 1, integer = 2, reals = 6, words = 8 };
    AttributeMessage attribute;
    std::string items;
    const auto add_item = [&](const std::string& item) { items += items.empty() ? item : ", " + item; };
    const int64_t type = integer_of(message, 20, 0);
    // Some writers leave out a value of zero.
    attribute.text = type == real ? "0.0" : type == integer ? "0" : "";
    for (pbf_reader field = fields_of(message); next(field);) {
      switch (field.tag_and_type()) {
        case fixed32(2): attribute.text = float_text(field.get_float()); break;
        case varint(3): attribute.text = text(field.get_int64()); break;
        case bytes(4): attribute.text = valid_utf8(view_from(field)); break;
        case bytes(5): attribute.tensor = parse_tensor(view_from(field)); break;
        case bytes(6): attribute.graph = parse_graph(view_from(field), depth + 1); break;
        case fixed32(7):
        case bytes(7): read_floats(field, [&](double number) { add_item(float_text(number)); }); break;
        case varint(8):
        case bytes(8): read_integers(field, [&](int64_t number) { add_item(text(number)); }); break;
        case bytes(9): add_item(valid_utf8(view_from(field))); break;
        case bytes(21): attribute.reference = view_from(field); break;
        default: field.skip();
      }
    }
    if (!items.empty() || (type >= reals && type <= words)) attribute.text = "(" + items + ")";
    attributes[part_of(message, 1).value_or("")] = std::move(attribute);
  }

  NodeMessage parse_node(std::string_view message, int depth) {
    NodeMessage node;
    for (pbf_reader field = fields_of(message); next(field);) {
      switch (field.tag_and_type()) {
        case bytes(1): node.inputs.push_back(view_from(field)); break;
        case bytes(2): node.outputs.push_back(view_from(field)); break;
        case bytes(3): node.name = view_from(field); break;
        case bytes(4): node.op = view_from(field); break;
        case bytes(5): add_attribute(node.attributes, view_from(field), depth); break;
        case bytes(7): node.domain = domain_from(view_from(field)); break;
        case bytes(8): node.overload = view_from(field); break;
        default: field.skip();
      }
    }
    require(!node.op.empty(), "a node names no operator");
    return node;
  }

  std::shared_ptr<const GraphMessage> parse_graph(std::string_view message, int depth) {
    require(depth <= deepest_nesting, "graphs are nested more than ", deepest_nesting, " deep");
    GraphMessage graph;
    for (pbf_reader field = fields_of(message); next(field);) {
      switch (field.tag_and_type()) {
        case bytes(1): graph.nodes.push_back(parse_node(view_from(field), depth)); break;
        case bytes(5): graph.initializers.push_back(parse_tensor(view_from(field))); break;
        case bytes(11): graph.inputs.push_back(parse_value_info(view_from(field))); break;
        case bytes(12): graph.outputs.push_back(parse_value_info(view_from(field))); break;
        case bytes(15): fail("libmx lacks sparse initializers");
        default: field.skip();
      }
    }
    return std::make_shared<const GraphMessage>(std::move(graph));
  }

  FunctionMessage parse_function(std::string_view message) {
    FunctionMessage function;
    for (pbf_reader field = fields_of(message); next(field);) {
      switch (field.tag_and_type()) {
        case bytes(1): function.call.op = view_from(field); break;
        case bytes(4): function.call.inputs.push_back(view_from(field)); break;
        case bytes(5): function.call.outputs.push_back(view_from(field)); break;
        case bytes(7): function.nodes.push_back(parse_node(view_from(field), 0)); break;
        case bytes(9): read_opset(view_from(field), function.opset); break;
        case bytes(10): function.call.domain = domain_from(view_from(field)); break;
        case bytes(11): add_attribute(function.call.attributes, view_from(field), 0); break;
        case bytes(13): function.call.overload = view_from(field); break;
        default: field.skip();
      }
    }
    require(!function.call.op.empty(), "a function has no name");
    return function;
  }

  ModelMessage model_;
  int64_t parts_ = 0;
};

}  // namespace

std::string float_text(double number) {
  const std::string digits = text(static_cast<float>(number));
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

ModelMessage parse_model(std::string_view bytes) {
  try {
    return Parser().parse(bytes);
  } catch (const protozero::exception& error) {
    fail("it is no ONNX file, or is damaged or cut short (", error.what(), ")");
  }
}

void for_each_listed(const Tensor& tensor, FunctionRef<void(int64_t)> integer,
                     FunctionRef<void(double)> real) {
  for (pbf_reader field = fields_of(tensor.message); field.next();) {
    switch (field.tag_and_type()) {
      case fixed32(4):
      case bytes(4): read_floats(field, real); break;
      case varint(5):
      case bytes(5):
      case varint(7):
      case bytes(7): read_integers(field, integer); break;
      case fixed64(10): real(field.get_double()); break;
      case bytes(10):
        for (const double number : field.get_packed_double()) real(number);
        break;
      default: field.skip();
    }
  }
}

}  // namespace mx::onnx_file
