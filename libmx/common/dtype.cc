#include "mx/common/dtype.h"

#include "mx/common/error.h"
#include "mx/common/tensor.h"

namespace mx {

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return "float32";
    case DType::float64: return "float64";
    case DType::float16: return "float16";
    case DType::uint8: return "uint8";
    case DType::int32: return "int32";
    case DType::int8: return "int8";
    case DType::int64: return "int64";
    case DType::boolean: return "bool";
    case DType::bfloat16: return "bfloat16";
    default: return "unknown";
  }
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

DType dtype_from_code(int64_t code) {
  for (const DType dtype : all_dtypes) {
    if (static_cast<int64_t>(dtype) == code) return dtype;
  }
  fail("dtype code ", code, " is not supported; the codes are 0 to 7 and 12");
}

void append_text(std::string& out, DType dtype) { out += name_of(dtype); }

void append_text(std::string& out, const TensorType& type) {
  if (type.storage == StorageType::row_sparse) out += "row_sparse ";
  if (type.storage == StorageType::csr) out += "csr ";
  out += text(type.dtype, " ", type.shape);
}

}  // namespace mx
