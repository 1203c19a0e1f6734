#include "safetensors.h"

#include <map>
#include <numeric>
#include <set>

#include "byte_reader.h"
#include "mx/common/json_text.h"
#include "npz.h"
#include "safetensors_header.h"

namespace mx {
namespace {

// The format's own limit.
constexpr size_t largest_header = 100'000'000;

constexpr std::array<std::pair<std::string_view, DType>, 9> dtype_words = {{
    {"BF16", DType::bfloat16},
    {"BOOL", DType::boolean},
    {"F16", DType::float16},
    {"F32", DType::float32},
    {"F64", DType::float64},
    {"I32", DType::int32},
    {"I64", DType::int64},
    {"I8", DType::int8},
    {"U8", DType::uint8},
}};

DType dtype_of_word(std::string_view word) {
  std::vector<std::string> known;
  for (const auto& [candidate, dtype] : dtype_words) {
    if (candidate == word) return dtype;
    known.emplace_back(candidate);
  }
  fail("dtype '", word.substr(0, 32), "' is not supported; convert it to one of ", name_list(known));
}

std::string_view word_of(DType dtype) {
  return std::ranges::find(dtype_words, dtype, &std::pair<std::string_view, DType>::second)->first;
}

TensorType checked_type(const TensorEntry& tensor, size_t data_size) {
  const TensorType type{tensor.shape, dtype_of_word(tensor.dtype)};
  const Dims& range = tensor.offsets;
  require(range.size() == 2 && range[0] <= range[1], "its data_offsets must be a start and an end, not ",
          range);
  require(std::cmp_equal(range[1] - range[0], type.bytes()), "it is ", type, ", which takes ", type.bytes(),
          " bytes, but its data_offsets give it ", range[1] - range[0]);
  require(std::cmp_less_equal(range[1], data_size), "the file is cut off: the tensor ends at byte ", range[1],
          " of the data, of which there are ", data_size);
  return type;
}

// Tensors that shared bytes would let a small file fill the memory.
void check_apart(const std::vector<TensorEntry>& tensors) {
  std::set<std::string_view> names;
  std::multimap<int64_t, const TensorEntry*> by_start;
  for (const TensorEntry& tensor : tensors) {
    require(names.insert(tensor.name).second, "there are two tensors called ", tensor.name);
    if (tensor.offsets[1] > tensor.offsets[0]) by_start.emplace(tensor.offsets[0], &tensor);
  }
  const TensorEntry* before = nullptr;
  for (const auto& [start, tensor] : by_start) {
    if (before != nullptr && before->offsets[1] > start)
      fail("the tensors ", before->name, " and ", tensor->name, " overlap");
    before = tensor;
  }
}

// With the widest elements first, all are aligned, as readers that map the file need.
std::vector<size_t> data_order(const ArrayList& list) {
  std::vector<size_t> order(list.arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return size_of(list.arrays[index].dtype()); });
  return order;
}

std::string header_of(const ArrayList& list) {
  std::vector<size_t> starts(list.arrays.size());
  size_t end = 0;
  for (const size_t index : data_order(list)) {
    starts[index] = end;
    end += list.arrays[index].type().bytes();
  }
  const bool is_list = list.names.size() < list.arrays.size();
  std::string header = is_list ? text(R"({")", metadata_key, R"(":{")", list_mark, R"(":"true"})") : "{";
  for (size_t index = 0; index < list.arrays.size(); ++index) {
    const TensorType& type = list.arrays[index].type();
    const std::string sizes = text(Dims(type.shape));
    header += text(header.size() > 1 ? "," : "", json_string(name_in_file(list, index)), R"(:{"dtype":")",
                   word_of(type.dtype), R"(","shape":[)", sizes.substr(1, sizes.size() - 2),
                   R"(],"data_offsets":[)", starts[index], ",", starts[index] + type.bytes(), "]}");
  }
  header += '}';
  return header.append((8 - (header.size() % 8)) % 8, ' ');
}

}  // namespace

// There is no magic number, but no other format has four zero bytes and a brace here.
bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

ArrayList read_safetensors(ByteSource& source) {
  ByteReader reader(source);
  const auto header_size = reader.read<uint64_t>();
  require(header_size <= largest_header, "the safetensors header has ", header_size, " bytes; the limit is ",
          largest_header);
  const SafetensorsHeader header = parse_safetensors_header(reader.take(header_size));
  std::vector<TensorType> types;
  for (const TensorEntry& tensor : header.tensors) {
    types.push_back(at_place([&] { return text("tensor ", tensor.name); },
                             [&] { return checked_type(tensor, reader.remaining()); }));
  }
  check_apart(header.tensors);
  ArrayList list;
  for (size_t index = 0; index < types.size(); ++index) {
    const TensorEntry& tensor = header.tensors[index];
    list.arrays.push_back(ByteReader(source, reader.position() + tensor.offsets[0]).read_array(types[index]));
    list.names.push_back(tensor.name);
  }
  // Another program may have sorted or renamed the tensors, and kept the metadata.
  if (header.is_list && are_placeholder_names(list.names)) list.names.clear();
  return list;
}

std::string safetensors_obstacle(const ArrayList& list) {
  for (size_t index = 0; index < list.arrays.size(); ++index) {
    const std::string name = name_in_file(list, index);
    if (list.arrays[index].is_sparse()) return text("the sparse array ", json_string(name));
    if (name == metadata_key) return text("an array called ", name);
    if (name != valid_utf8(name)) return text("the name ", json_string(name), ", which is not UTF-8");
  }
  return header_of(list).size() > largest_header ? "so many or such long names" : "";
}

void write_safetensors(ByteSink sink, const ArrayList& list) {
  const std::string header = header_of(list);
  write<uint64_t>(sink, header.size());
  sink(header);
  for (const size_t index : data_order(list))
    list.arrays[index].read([&](const View& values) { sink(bytes_of(values)); });
}

}  // namespace mx
