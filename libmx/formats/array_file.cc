#include "mx/formats/array_file.h"

#include <strings.h>

#include <filesystem>
#include <set>

#include "byte_reader.h"
#include "mx/common/atomic_file.h"
#include "mx/common/file.h"
#include "mx/common/json_text.h"
#include "mx/common/shape_mode.h"
#include "mx/ndarray/sparse.h"
#include "npy.h"
#include "npz.h"
#include "safetensors.h"

namespace mx {
namespace {

constexpr uint64_t list_magic = 0x112;
// A record starts with one of these, or, in the oldest files, with its rank.
constexpr uint32_t record_v1 = 0xF993FAC8;
constexpr uint32_t record_v2 = 0xF993FAC9;  // adds the storage type
constexpr uint32_t record_v3 = 0xF993FACA;  // a shape with no axes is a scalar, not a placeholder

template <class Size>
Shape read_sizes(ByteReader& reader, int64_t rank) {
  require(rank >= 0 && rank <= max_rank, "an array claims ", rank, " axes; the limit is ", max_rank);
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(reader.read<Size>());
  return shape;
}

Shape read_shape(ByteReader& reader) { return read_sizes<int64_t>(reader, reader.read<int32_t>()); }

DType read_dtype(ByteReader& reader) { return dtype_from_code(reader.read<int32_t>()); }

// The stored context is only where the array was when it was saved.
void skip_context(ByteReader& reader) { reader.skip(2 * sizeof(int32_t)); }

NDArray read_sparse(ByteReader& reader, StorageType storage) {
  const Shape value_shape = read_shape(reader);
  const Shape shape = read_shape(reader);
  if (shape.empty()) return {};
  skip_context(reader);
  const DType dtype = read_dtype(reader);
  std::vector<TensorType> index_types(index_part_count(storage));
  for (TensorType& type : index_types) {
    type.dtype = read_dtype(reader);
    type.shape = read_shape(reader);
  }
  const NDArray values = reader.read_array({value_shape, dtype});
  Arrays indices;
  for (const TensorType& type : index_types) indices.push_back(reader.read_array(type));
  return checked_sparse_array({shape, dtype, storage},
                              {values, indices.back(), storage == StorageType::csr ? indices[0] : NDArray()});
}

NDArray read_record(ByteReader& reader) {
  const auto version = reader.read<uint32_t>();
  if (version == record_v2 || version == record_v3) {
    const auto storage = reader.read<int32_t>();
    require(storage >= -1 && storage <= 2, "storage type ", storage, " is unknown");
    if (storage > 0) return read_sparse(reader, static_cast<StorageType>(storage));
  }
  const bool is_oldest = version < record_v1 || version > record_v3;
  const int64_t rank = is_oldest ? int64_t{version} : reader.read<int32_t>();
  if (rank == (version == record_v3 ? -1 : 0)) return {};
  const Shape shape = is_oldest ? read_sizes<uint32_t>(reader, rank) : read_sizes<int64_t>(reader, rank);
  skip_context(reader);
  return reader.read_array({shape, read_dtype(reader)});
}

ArrayList read_list(ByteReader& reader) {
  ArrayList list;
  reader.skip(2 * sizeof(uint64_t));  // the magic number and a reserved word
  const auto count = reader.read<uint64_t>();
  for (uint64_t index = 0; index < count; ++index) {
    list.arrays.push_back(
        at_place([&] { return text("array ", index); }, [&] { return read_record(reader); }));
  }
  const auto names = reader.read<uint64_t>();
  require(names == 0 || names == count, "there are ", count, " arrays, but ", names, " names");
  for (uint64_t index = 0; index < names; ++index)
    list.names.emplace_back(reader.take(reader.read<uint64_t>()));
  return list;
}

void write_shape(ByteSink sink, const Shape& shape) {
  write<int32_t>(sink, shape.rank());
  for (const int64_t size : shape) write(sink, size);
}

void write_type(ByteSink sink, const NDArray& array) {
  write_shape(sink, array.shape());
  write<int32_t>(sink, static_cast<int32_t>(array.context().type));
  write<int32_t>(sink, array.context().id);
  write<int32_t>(sink, static_cast<int32_t>(array.dtype()));
}

void write_sparse(ByteSink sink, const NDArray& array, const SparseParts& parts) {
  const Arrays indices =
      parts.row_starts.is_none() ? Arrays{parts.indices} : Arrays{parts.row_starts, parts.indices};
  write_shape(sink, parts.values.shape());
  write_type(sink, array);
  for (const NDArray& part : indices) {
    write<int32_t>(sink, static_cast<int32_t>(part.dtype()));
    write_shape(sink, part.shape());
  }
  sink(bytes_of(parts.values.view()));
  for (const NDArray& part : indices) sink(bytes_of(part.view()));
}

void write_record(ByteSink sink, const NDArray& array) {
  // MXNet has no V3 form of a sparse array.
  const bool is_v3 = !array.is_none() && !array.is_sparse() && (is_numpy_shape() || array.shape().empty());
  write(sink, is_v3 ? record_v3 : record_v2);
  write<int32_t>(sink, static_cast<int32_t>(array.is_none() ? StorageType::dense : array.storage()));
  if (array.is_none()) return write<int32_t>(sink, 0);
  if (array.is_sparse())
    return engine::run_here([&] { write_sparse(sink, array, array.sparse().parts()); },
                            {{array.variable()}, {}});
  write_type(sink, array);
  array.read([&](const View& values) { sink(bytes_of(values)); });
}

void write_list(ByteSink sink, const ArrayList& list) {
  write(sink, list_magic);
  write<uint64_t>(sink, 0);
  write<uint64_t>(sink, list.arrays.size());
  for (const NDArray& array : list.arrays) write_record(sink, array);
  write<uint64_t>(sink, list.names.size());
  for (const std::string& name : list.names) {
    write<uint64_t>(sink, name.size());
    sink(name);
  }
}

using ListWriter = void (*)(ByteSink, const ArrayList&);

struct Format {
  const char* ending;
  std::string (*obstacle)(const ArrayList&);
  ListWriter write;
};

constexpr std::array other_formats = {Format{".safetensors", safetensors_obstacle, write_safetensors},
                                      Format{".npz", npz_obstacle, write_npz},
                                      Format{".npy", npy_obstacle, write_npy}};

std::string obstacle_to(const Format& format, const ArrayList& list) {
  if (std::ranges::any_of(list.arrays, &NDArray::is_none)) return "a placeholder without values";
  std::set<std::string_view> names;
  for (const std::string& name : list.names) {
    if (!names.insert(name).second) return text("two arrays called ", json_string(name));
  }
  return format.obstacle(list);
}

ListWriter writer_for(const std::string& path, const ArrayList& list) {
  const std::string ending = path.substr(std::min(path.rfind('.'), path.size()));
  for (const Format& format : other_formats) {
    if (strcasecmp(ending.c_str(), format.ending) != 0) continue;
    const std::string obstacle = obstacle_to(format, list);
    require(obstacle.empty(), "cannot write ", path, ": a ", format.ending, " file cannot hold ", obstacle,
            "; use a name that ends in .params");
    return format.write;
  }
  return write_list;
}

void save_with(ListWriter writer, const std::string& path, const ArrayList& list) {
  AtomicFile file(path);
  writer([&](std::string_view bytes) { file.write(bytes); }, list);
  file.commit();
}

bool is_list(std::string_view start) {
  return start.starts_with({reinterpret_cast<const char*>(&list_magic), sizeof(list_magic)});
}

bool is_array_file(std::string_view start) {
  return is_list(start) || is_safetensors(start) || is_npy(start) || is_zip(start);
}

ArrayList read_any_format(ByteSource& source) {
  const std::string start = ByteReader(source).take_at_most(1024);
  // First, since the length of its header may equal another format's magic number.
  if (is_safetensors(start)) return read_safetensors(source);
  if (is_npy(start)) return {{NpyReader(source).read_array()}, {}};
  if (is_zip(start)) return read_npz(source);
  if (!is_list(start)) {
    const std::string_view guess = guess_content(start);
    if (guess == "an array file") fail("the data is cut off or damaged in its first bytes");
    fail("this is not an array file", guess.empty() ? "" : "; it seems to be ", guess);
  }
  ByteReader reader(source);
  return read_list(reader);
}

}  // namespace

ArrayList parse_array_list(std::string_view bytes) {
  MemorySource source(bytes);
  return read_any_format(source);
}

ArrayList load_array_list(const std::string& path) {
  const auto place = [&] { return path; };
  std::error_code ignored;  // opening the file gives the better message
  if (std::filesystem::is_regular_file(local_path(path), ignored)) {
    FileSource source(local_path(path));
    return at_place(place, [&] { return read_any_format(source); });
  }
  // Only the end of a pipe tells whether the sizes that it claims are true.
  const std::string bytes = read_file(path, is_array_file);
  return at_place(place, [&] { return parse_array_list(bytes); });
}

void save_array_list(const std::string& path, const ArrayList& list) { save_with(write_list, path, list); }

void save_array_list_by_ending(const std::string& path, const ArrayList& list) {
  save_with(writer_for(path, list), path, list);
}

void write_array_list(AtomicFile& file, const ArrayList& list) {
  writer_for(file.path(), list)([&](std::string_view bytes) { file.write(bytes); }, list);
}

std::string array_to_bytes(const NDArray& array) {
  std::string bytes;
  write_record([&](std::string_view part) { bytes += part; }, array);
  return bytes;
}

NDArray array_from_bytes(std::string_view bytes) {
  MemorySource source(bytes);
  ByteReader reader(source);
  return read_record(reader);
}

}  // namespace mx
