#include "numpy_file.h"

#include "byte_reader.h"
#include "mx/common/parse.h"
#include "mx/ndarray/invoke.h"
#include "zip.h"

namespace mx {
namespace {

// The text after "'key':" in the header, which is a Python dict.
std::string_view header_entry(std::string_view header, std::string_view key) {
  const size_t start = header.find(text("'", key, "'"));
  const size_t colon = header.find(':', start);
  require(colon != std::string_view::npos, "the .npy header has no ", key);
  return trim(header.substr(colon + 1));
}

DType dtype_of_descriptor(std::string_view entry) {
  constexpr std::array<std::pair<std::string_view, DType>, 9> descriptors = {{
      {"'<f4'", DType::float32},
      {"'<f8'", DType::float64},
      {"'<f2'", DType::float16},
      {"'|u1'", DType::uint8},
      {"'<i4'", DType::int32},
      {"'|i1'", DType::int8},
      {"'<i8'", DType::int64},
      {"'|b1'", DType::boolean},
      {"[('bfloat16', '<u2')]", DType::bfloat16},
  }};
  for (const auto& [descriptor, dtype] : descriptors) {
    if (entry.starts_with(descriptor)) return dtype;
  }
  fail("the NumPy dtype ", entry.substr(0, entry.find(',')),
       " is not supported; use little-endian float16, float32, float64, int8, int32, int64, uint8 or bool");
}

}  // namespace

NDArray parse_npy(std::string_view bytes) {
  require(is_npy(bytes), "this is not a .npy file");
  ByteReader reader(bytes, std::string_view("\x93NUMPY").size());
  const auto major_version = static_cast<uint8_t>(reader.take(2)[0]);
  const std::string_view header =
      reader.take(major_version == 1 ? reader.read<uint16_t>() : reader.read<uint32_t>());
  const std::string_view sizes = header_entry(header, "shape");
  Shape shape = parse_dims(sizes.substr(0, sizes.find(')') + 1));
  const DType dtype = dtype_of_descriptor(header_entry(header, "descr"));
  if (!header_entry(header, "fortran_order").starts_with("True")) return reader.read_array({shape, dtype});
  std::ranges::reverse(shape);
  return invoke("transpose", Arrays{reader.read_array({shape, dtype})});
}

ArrayList parse_npz(std::string_view bytes) {
  ArrayList list;
  bool is_unnamed = true;
  for (const ZipMember& member : list_zip(bytes)) {
    std::string_view name = member.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    is_unnamed = is_unnamed && name == text("arr_", list.arrays.size());
    list.names.emplace_back(name);
    list.arrays.push_back(
        at_place([&] { return text("member ", member.name); }, [&] { return parse_npy(extract(member)); }));
  }
  if (is_unnamed) list.names.clear();
  return list;
}

}  // namespace mx
