#include "collectives.h"
#include "mx/formats/array_file.h"

namespace mx::kvstore {
namespace {

NDArray size_of_record(const std::string& record) {
  const NDArray size({{1}, DType::int64});
  *size.view().as<int64_t>() = std::ssize(record);
  return size;
}

// What follows a record is ignored, so all ranks can send as many bytes as the longest has.
NDArray padded(std::string record, const NDArray& sizes) {
  sizes.read([&](const View& all) {
    record.resize(std::ranges::max(std::span(all.as<int64_t>(), all.elements())));
  });
  const NDArray bytes({{std::ssize(record)}, DType::uint8});
  bytes.copy_from_host(record.data(), record.size());
  return bytes;
}

NDArray parsed(const NDArray& bytes) {
  std::string record(bytes.shape().elements(), '\0');
  bytes.copy_to_host(record.data(), record.size());
  return array_from_bytes(record);
}

}  // namespace

std::vector<NDArray> gather_sparse(Collectives& collectives, const Label& label, const NDArray& own) {
  const std::string record = array_to_bytes(own);
  const NDArray sizes = collectives.gather(label, size_of_record(record));
  const NDArray records = collectives.gather(label, padded(record, sizes));
  std::vector<NDArray> arrays;
  for (int64_t rank = 0; rank < records.shape()[0]; ++rank) arrays.push_back(parsed(records.at(rank)));
  return arrays;
}

NDArray value_of_first_rank(Collectives& collectives, const Label& label, const NDArray& own) {
  if (!own.is_sparse()) {
    collectives.broadcast(label, own);
    return own;
  }
  const std::string record = array_to_bytes(own);
  const NDArray size = size_of_record(record);
  collectives.broadcast(label, size);
  const NDArray bytes = padded(record, size);
  collectives.broadcast(label, bytes);
  return parsed(bytes);
}

}  // namespace mx::kvstore
