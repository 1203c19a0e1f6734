#include "numpy_file.h"

#include <map>
#include <set>

#include "byte_reader.h"
#include "mx/common/json_text.h"
#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "mx/ndarray/invoke.h"
#include "mx/ndarray/sparse.h"
#include "zip.h"
#include "zip_writer.h"

namespace mx {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr size_t longest_header = 0xFFFF;
// The comment of an archive whose arrays are called arr_0, arr_1, ... by the user's own wish.
constexpr std::string_view named_mark = "libmx: the arrays have names";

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

// The text after "'key':" in the header, which is a Python dict.
std::string_view header_entry(std::string_view header, std::string_view key) {
  const size_t start = header.find(text("'", key, "'"));
  const size_t colon = header.find(':', start);
  require(colon != std::string_view::npos, "the .npy header has no ", key);
  return trim(header.substr(colon + 1));
}

DType dtype_of_descriptor(std::string_view entry) {
  for (const auto& [descriptor, dtype] : descriptors) {
    if (entry.starts_with(descriptor)) return dtype;
  }
  fail("the NumPy dtype ", entry.substr(0, entry.find(',')),
       " is not supported; use little-endian float16, float32, float64, int8, int32, int64, uint8 or bool");
}

}  // namespace

NDArray parse_npy(std::string_view bytes) {
  require(is_npy(bytes), "this is not a .npy file");
  ByteReader reader(bytes, npy_magic.size());
  const auto major_version = static_cast<uint8_t>(reader.take(2)[0]);
  const size_t header_size = major_version == 1 ? reader.read<uint16_t>() : reader.read<uint32_t>();
  require(header_size <= longest_header, "the .npy header has ", header_size, " bytes; the limit is ",
          longest_header);
  const std::string_view header = reader.take(header_size);
  const std::string_view sizes = header_entry(header, "shape");
  Shape shape = parse_dims(sizes.substr(0, sizes.find(')') + 1));
  const DType dtype = dtype_of_descriptor(header_entry(header, "descr"));
  if (!header_entry(header, "fortran_order").starts_with("True")) return reader.read_array({shape, dtype});
  std::ranges::reverse(shape);
  return invoke("transpose", Arrays{reader.read_array({shape, dtype})});
}

namespace {

/// One array of an archive. A sparse one is a folder of its parts.
struct ArchivedArray {
  std::string name;
  bool is_sparse;

  friend bool operator==(const ArchivedArray&, const ArchivedArray&) = default;
};

// Members are given without their ending. Of equal names the first counts.
std::vector<ArchivedArray> arrays_among(const std::vector<std::string>& members) {
  const std::set<std::string_view> all(members.begin(), members.end());
  std::set<std::string_view> seen;
  std::vector<ArchivedArray> arrays;
  for (const std::string& name : members) {
    const std::string folder = name.substr(0, name.rfind('/') + 1);
    const bool is_part =
        !folder.empty() && all.contains(folder + "format") && all.contains(folder + "indices");
    if (!seen.insert(name).second || (is_part && name != folder + "format")) continue;
    arrays.push_back({is_part ? folder.substr(0, folder.size() - 1) : name, is_part});
  }
  return arrays;
}

/// The members of an archive by name.
class Archive {
 public:
  explicit Archive(std::string_view bytes) {
    for (ZipMember member : list_zip(bytes)) {
      require(
          !member.name.ends_with("/data.pkl"),
          "this is not an array file; it seems to be a pickle of PyTorch's, so convert it to safetensors");
      if (member.name.ends_with(".npy")) member.name.remove_suffix(4);
      members_.emplace(member.name, member);
      order_.emplace_back(member.name);
    }
  }

  ArrayList read() const {
    ArrayList list;
    for (const auto& [name, is_sparse] : arrays_among(order_)) {
      list.names.push_back(name);
      list.arrays.push_back(is_sparse ? sparse(name + "/") : array(name));
    }
    return list;
  }

 private:
  bool has(const std::string& name) const { return members_.contains(name); }

  NDArray array(const std::string& name) const {
    require(has(name), "member ", name, " is missing");
    std::string unpacked;
    return at_place([&] { return text("member ", name, ".npy"); },
                    [&] { return parse_npy(extract(members_.at(name), unpacked)); });
  }

  NDArray sparse(const std::string& folder) const {
    Shape shape;
    array(folder + "shape").read([&](const View& stored) {
      require(stored.elements() <= max_rank, "member ", folder, "shape.npy gives ", stored.elements(),
              " axes; the limit is ", max_rank);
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

std::string npy_header(std::string_view descriptor, const Shape& shape) {
  std::string fields = text("{'descr': ", descriptor, ", 'fortran_order': False, 'shape': ", shape, ", }");
  std::string header = text(npy_magic, std::string_view("\1\0", 2));
  constexpr size_t alignment = 64;
  fields.append(alignment - 1 - ((header.size() + sizeof(uint16_t) + fields.size()) % alignment), ' ') +=
      '\n';
  write([&](std::string_view part) { header += part; }, static_cast<uint16_t>(fields.size()));
  return header + fields;
}

void add_values(ZipWriter& zip, const std::string& name, const View& values) {
  const auto* entry =
      std::ranges::find(descriptors, values.dtype, &std::pair<std::string_view, DType>::second);
  zip.add(name + ".npy", {npy_header(entry->first, values.shape), bytes_of(values)});
}

void add_sparse(ZipWriter& zip, const std::string& folder, const NDArray& array) {
  const SparseParts parts = array.sparse().parts();
  const std::string_view format = name_of(array.storage());
  add_values(zip, folder + "data", parts.values.view());
  add_values(zip, folder + "indices", parts.indices.view());
  if (!parts.row_starts.is_none()) add_values(zip, folder + "indptr", parts.row_starts.view());
  add_values(zip, folder + "shape", view_of(array.shape().data(), {array.shape().rank()}));
  zip.add(folder + "format.npy", {npy_header(text("'|S", format.size(), "'"), {}), format});
}

}  // namespace

std::string name_in_file(const ArrayList& list, size_t index) {
  return list.names.empty() ? text("arr_", index) : list.names[index];
}

bool are_placeholder_names(const std::vector<std::string>& names) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index] != name_in_file({}, index)) return false;
  }
  return true;
}

ArrayList parse_npz(std::string_view bytes) {
  ArrayList list = Archive(bytes).read();
  if (are_placeholder_names(list.names) && !bytes.ends_with(named_mark)) list.names.clear();
  return list;
}

std::string npz_obstacle(const ArrayList& list) {
  std::vector<ArchivedArray> meant;
  std::vector<std::string> members;
  for (size_t index = 0; index < list.arrays.size(); ++index) {
    const std::string name = name_in_file(list, index);
    if (text(name, "/indices.npy").size() > ZipWriter::longest_name)
      return text("a name of ", name.size(), " bytes");
    meant.push_back({name, list.arrays[index].is_sparse()});
    if (meant.back().is_sparse) members.push_back(name + "/indices");
    members.push_back(meant.back().is_sparse ? name + "/format" : name);
  }
  const auto misread = std::ranges::mismatch(meant, arrays_among(members)).in1;
  if (misread == meant.end()) return {};
  return text("names that would pass for the parts of a sparse array, near ", json_string(misread->name));
}

void write_npz(ByteSink sink, const ArrayList& list) {
  ZipWriter zip(sink);
  for (size_t index = 0; index < list.arrays.size(); ++index) {
    const NDArray& array = list.arrays[index];
    const std::string name = name_in_file(list, index);
    if (array.is_sparse()) {
      engine::run_here([&] { add_sparse(zip, name + "/", array); }, {{array.variable()}, {}});
    } else {
      array.read([&](const View& values) { add_values(zip, name, values); });
    }
  }
  zip.finish(!list.names.empty() && are_placeholder_names(list.names) ? named_mark : "");
}

}  // namespace mx
