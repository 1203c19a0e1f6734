#include "npy.h"

#include "mx/common/parse.h"
#include "mx/ndarray/invoke.h"

namespace mx {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr size_t longest_header = 0xFFFF;
constexpr std::string_view bfloat16_descriptor = "[('bfloat16', '<u2')]";

constexpr std::array<std::pair<std::string_view, DType>, 9> type_codes = {{
    {"f4", DType::float32},
    {"f8", DType::float64},
    {"f2", DType::float16},
    {"u1", DType::uint8},
    {"i4", DType::int32},
    {"i1", DType::int8},
    {"i8", DType::int64},
    {"b1", DType::boolean},
    {"?", DType::boolean},
}};

// The text after "'key':" in the header, which is a Python dict.
std::string_view header_entry(std::string_view header, std::string_view key) {
  const size_t start = header.find(text("'", key, "'"));
  const size_t colon = header.find(':', start);
  require(colon != std::string_view::npos, "the .npy header has no ", key);
  return trim(header.substr(colon + 1));
}

// What stands between the quotes, without the mark of its byte order.
std::string_view type_code_of(std::string_view descriptor) {
  if (!descriptor.starts_with('\'')) return {};
  descriptor.remove_prefix(descriptor.find_first_of("<>=|") == 1 ? 2 : 1);
  return descriptor.substr(0, descriptor.find('\''));
}

DType dtype_of_descriptor(std::string_view descriptor) {
  if (descriptor.starts_with(bfloat16_descriptor)) return DType::bfloat16;
  for (const auto& [code, dtype] : type_codes) {
    if (type_code_of(descriptor) == code) return dtype;
  }
  fail("the NumPy dtype ", descriptor.substr(0, descriptor.find(',')),
       " is not supported; use float16, float32, float64, int8, int32, int64, uint8 or bool");
}

void swap_byte_order(const View& values) {
  const size_t width = size_of(values.dtype);
  char* const end = values.as<char>() + values.bytes();
  for (char* element = values.as<char>(); element < end; element += width)
    std::reverse(element, element + width);
}

std::string header_for(std::string_view descriptor, const Shape& shape) {
  std::string fields = text("{'descr': ", descriptor, ", 'fortran_order': False, 'shape': ", shape, ", }");
  std::string header = text(npy_magic, std::string_view("\1\0", 2));
  constexpr size_t alignment = 64;
  fields.append(alignment - 1 - ((header.size() + sizeof(uint16_t) + fields.size()) % alignment), ' ') +=
      '\n';
  write([&](std::string_view part) { header += part; }, static_cast<uint16_t>(fields.size()));
  return header + fields;
}

}  // namespace

NpyReader::NpyReader(ByteSource& source) : reader_(source) {
  require(is_npy(reader_.take_at_most(npy_magic.size())), "this is not a .npy file");
  const auto major_version = static_cast<uint8_t>(reader_.take(2)[0]);
  const size_t header_size = major_version == 1 ? reader_.read<uint16_t>() : reader_.read<uint32_t>();
  require(header_size <= longest_header, "the .npy header has ", header_size, " bytes; the limit is ",
          longest_header);
  std::string header = reader_.take(header_size);
  std::ranges::replace(header, '"', '\'');
  const std::string_view sizes = header_entry(header, "shape");
  shape_ = parse_dims(sizes.substr(0, sizes.find(')') + 1));
  descriptor_ = header_entry(header, "descr");
  is_column_major_ = header_entry(header, "fortran_order").starts_with("True");
}

NDArray NpyReader::read_array() {
  Shape stored = shape_;
  if (is_column_major_) std::ranges::reverse(stored);
  const NDArray array = reader_.read_array({stored, dtype_of_descriptor(descriptor_)});
  if (descriptor_.starts_with("'>")) swap_byte_order(array.view());
  return is_column_major_ ? invoke("transpose", Arrays{array}) : array;
}

std::optional<std::string> NpyReader::read_word() {
  const std::string_view code = type_code_of(descriptor_);
  if (!code.starts_with('S') && !code.starts_with('U')) return std::nullopt;
  std::string word = reader_.take_at_most(256);
  std::erase(word, '\0');  // padding, and the high bytes of UTF-32
  return word;
}

std::string npy_header(const View& values) {
  if (values.dtype == DType::bfloat16) return header_for(bfloat16_descriptor, values.shape);
  const auto* entry =
      std::ranges::find(type_codes, values.dtype, &std::pair<std::string_view, DType>::second);
  return header_for(text(size_of(values.dtype) == 1 ? "'|" : "'<", entry->first, "'"), values.shape);
}

std::string npy_header_of_word(std::string_view word) {
  return header_for(text("'|S", word.size(), "'"), {});
}

std::string npy_obstacle(const ArrayList& list) {
  if (list.arrays.size() != 1) return text(list.arrays.size(), " arrays");
  if (!list.names.empty()) return "a name";
  return list.arrays[0].is_sparse() ? "a sparse array" : "";
}

void write_npy(ByteSink sink, const ArrayList& list) {
  list.arrays[0].read([&](const View& values) {
    sink(npy_header(values));
    sink(bytes_of(values));
  });
}

}  // namespace mx
