#pragma once

#include <filesystem>

#include "byte_source.h"
#include "messages.h"
#include "mx/ndarray/ndarray.h"

namespace mx::onnx_file {

/// An open ONNX file. It is mapped for parsing, but weights are read straight into their arrays, so that
/// their pages are not in memory twice.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);

  std::string_view bytes() const { return {mapping_.get(), source_.size()}; }
  /// Its dtype must be one that libmx has.
  NDArray read(const Tensor& tensor);

 private:
  NDArray read_external(const Tensor& tensor, const TensorType& type);

  std::filesystem::path path_;
  FileSource source_;
  std::shared_ptr<const char> mapping_;
  std::map<std::filesystem::path, uint64_t> external_bytes_;  // read so far
};

}  // namespace mx::onnx_file
