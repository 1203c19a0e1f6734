#include "model_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "byte_reader.h"
#include "mx/common/file.h"
#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "mx/operator/onnx.h"

namespace mx::onnx_file {
namespace {

namespace fs = std::filesystem;

// Tied weights may share their bytes, but a small file must not stand for any amount of memory.
constexpr uint64_t most_reads_of_a_file = 4;

std::shared_ptr<const char> map_file(const std::string& path, size_t size) {
  require(size > 0, "the file is empty");
  require(size <= std::numeric_limits<int32_t>::max(),
          "an ONNX file has at most 2 GiB; more must be external data");
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* const address =
      descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int reason = errno;
  if (descriptor >= 0) close(descriptor);
  require(address != MAP_FAILED, "cannot read it: ", std::generic_category().message(reason));
  return {static_cast<const char*>(address),
          [address, size](const char* /*bytes*/) { munmap(address, size); }};
}

NDArray read_bytes(ByteSource& source, uint64_t position, const TensorType& type) {
  const NDArray array = ByteReader(source, position).read_array(type);
  const std::span bytes(array.view().as<char>(), type.bytes());
  for (char& flag : bytes.first(type.dtype == DType::boolean ? bytes.size() : 0)) flag = flag != 0 ? 1 : 0;
  return array;
}

NDArray read_listed(const Tensor& tensor, const TensorType& type) {
  int64_t count = 0;
  for_each_listed(tensor, [&](int64_t) { ++count; }, [&](double) { ++count; });
  require(count == type.shape.elements(), "it has ", count, " values, but shape ", type.shape);
  const NDArray array(type);
  const size_t width = size_of(type.dtype);
  char* next = array.view().as<char>();
  const auto put = [&](auto value) {
    // 16-bit floats are listed as their bits.
    if (std::is_integral_v<decltype(value)> && width == 2) {
      std::memcpy(next, &value, width);
    } else {
      convert_elements(&value, dtype_of<decltype(value)>, next, type.dtype, 1);
    }
    next += width;
  };
  for_each_listed(tensor, put, put);
  return array;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

ModelFile::ModelFile(const std::string& path)
    : path_(fs::absolute(path)), source_(path), mapping_(map_file(path, source_.size())) {}

NDArray ModelFile::read(const Tensor& tensor) {
  require(std::ranges::none_of(tensor.shape, [](int64_t size) { return size < 0; }), "it has shape ",
          tensor.shape);
  const TensorType type{tensor.shape, dtype_from_onnx(tensor.dtype)};
  if (tensor.external.contains("location")) return read_external(tensor, type);
  if (tensor.raw.empty()) return read_listed(tensor, type);
  require(tensor.raw.size() == type.bytes(), "it has ", tensor.raw.size(), " bytes, but ", type, " needs ",
          type.bytes());
  return read_bytes(source_, tensor.raw.data() - mapping_.get(), type);
}

NDArray ModelFile::read_external(const Tensor& tensor, const TensorType& type) {
  const fs::path location = tensor.external.at("location");
  require(location.native().find('\0') == std::string::npos, "the name of its data file holds a NUL");
  const fs::path file = resolved_path(path_.parent_path() / location);
  // Download caches link both the model and its data to files in another folder.
  const bool is_beside = lies_in(file, resolved_path(path_.parent_path())) ||
                         file.parent_path() == fs::path(resolved_path(path_)).parent_path();
  require(is_beside && location.is_relative() && std::ranges::count(location, "..") == 0, "its data is in '",
          location.string(), "', which lies outside the model's folder");
  require(fs::is_regular_file(file), "its data is in '", location.string(),
          "', but there is no such file beside the model");
  const auto number = [&](const char* key, uint64_t fallback) -> uint64_t {
    return tensor.external.contains(key) ? parse_integer(tensor.external.at(key)) : fallback;
  };
  FileSource source(file);
  const uint64_t offset = number("offset", 0);
  require(number("length", type.bytes()) == type.bytes(), "its length does not fit ", type);
  require(offset <= source.size() && type.bytes() <= source.size() - offset, location.string(), " has ",
          source.size(), " bytes, but ", type.bytes(), " are needed from byte ", offset);
  require((external_bytes_[file] += type.bytes()) <= most_reads_of_a_file * source.size(), "the tensors in ",
          location.string(), " add up to more than ", most_reads_of_a_file, " times its size");
  return read_bytes(source, offset, type);
}

}  // namespace mx::onnx_file
