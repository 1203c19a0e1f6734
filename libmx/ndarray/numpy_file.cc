#include "numpy_file.h"

#include <map>

#include "byte_reader.h"
#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"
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

namespace {

/// The members of an archive by name. A sparse array is a folder of its parts.
class Archive {
 public:
  explicit Archive(std::string_view bytes) {
    for (ZipMember member : list_zip(bytes)) {
      if (member.name.ends_with(".npy")) member.name.remove_suffix(4);
      if (members_.emplace(member.name, member).second) order_.emplace_back(member.name);
    }
  }

  ArrayList read() const {
    ArrayList list;
    for (const std::string& name : order_) {
      const std::string folder = name.substr(0, name.rfind('/') + 1);
      const bool is_part = !folder.empty() && has(folder + "format") && has(folder + "indices");
      if (is_part && name != folder + "format") continue;
      list.names.push_back(is_part ? folder.substr(0, folder.size() - 1) : name);
      list.arrays.push_back(is_part ? sparse(folder) : array(name));
    }
    return list;
  }

 private:
  bool has(const std::string& name) const { return members_.contains(name); }

  NDArray array(const std::string& name) const {
    require(has(name), "member ", name, " is missing");
    return at_place([&] { return text("member ", name, ".npy"); },
                    [&] { return parse_npy(extract(members_.at(name))); });
  }

  NDArray sparse(const std::string& folder) const {
    Shape shape;
    array(folder + "shape").read([&](const View& stored) {
      const ReadAs<int64_t> sizes(stored);
      shape.append(sizes.data(), sizes.data() + stored.elements());
    });
    const bool is_csr = has(folder + "indptr");
    const SparseParts parts{array(folder + "data"), array(folder + "indices"),
                            is_csr ? array(folder + "indptr") : NDArray()};
    return checked_sparse_array(
        {shape, parts.values.dtype(), is_csr ? StorageType::csr : StorageType::row_sparse}, parts);
  }

  std::map<std::string_view, ZipMember> members_;
  std::vector<std::string> order_;
};

}  // namespace

ArrayList parse_npz(std::string_view bytes) {
  ArrayList list = Archive(bytes).read();
  for (size_t index = 0; index < list.names.size(); ++index) {
    if (list.names[index] != text("arr_", index)) return list;
  }
  list.names.clear();
  return list;
}

}  // namespace mx
