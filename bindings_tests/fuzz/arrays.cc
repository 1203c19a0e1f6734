#include <zlib.h>

#include <cstring>

#include "client.h"
#include "targets.h"

namespace fuzz {
namespace {

using namespace client;

// What has loaded can be computed with, and survives being saved.
void use(const Handle& array) {
  const std::string bytes = bytes_of(array);
  Handle again;
  const auto reload = [&] {
    again = create(MXNDArrayFree, MXNDArrayLoadFromRawBytes, bytes.data(), bytes.size());
  };
  expect(accepts(reload) && bytes_of(again) == bytes, "an array is the same after saving and loading");
  accepts([&] { bytes_of(invoke("cast_storage", {array}, "stype=default")[0]); });
  accepts([&] { bytes_of(invoke("square", {array})[0]); });
}

void load(std::string_view bytes) {
  uint32_t count = 0;
  uint32_t name_count = 0;
  NDArrayHandle* arrays = nullptr;
  const char** names = nullptr;
  call(MXNDArrayLoadFromBuffer, bytes.data(), bytes.size(), &count, &arrays, &name_count, &names);
  expect(name_count == 0 || name_count == count, "all arrays have names, or none");
  for (const Handle& array : own_arrays(arrays, count)) use(array);
}

template <class T>
T number_at(std::string_view bytes, size_t position) {
  T number = 0;
  if (position + sizeof(T) <= bytes.size()) std::memcpy(&number, &bytes[position], sizeof(T));
  return number;
}

// Otherwise no change inside a member would get past its checksum.
std::string with_right_checksums(std::string archive) {
  constexpr size_t entry_size = 46;
  for (size_t entry = 0; (entry = archive.find("PK\x01\x02", entry)) != std::string::npos; entry += 4) {
    const size_t header = number_at<uint32_t>(archive, entry + 42);
    const size_t start =
        header + 30 + number_at<uint16_t>(archive, header + 26) + number_at<uint16_t>(archive, header + 28);
    const size_t size = number_at<uint32_t>(archive, entry + 20);
    const bool is_compressed = number_at<uint16_t>(archive, entry + 10) != 0;
    if (is_compressed || entry + entry_size > archive.size() || start + size > archive.size()) continue;
    const auto checksum = static_cast<uint32_t>(crc32_z(0, reinterpret_cast<Bytef*>(&archive[start]), size));
    std::memcpy(&archive[entry + 16], &checksum, sizeof(checksum));
  }
  return archive;
}

}  // namespace

void load_params(std::string_view input) {
  if (input.starts_with("\x12\x01")) return load(input);
  use(create(MXNDArrayFree, MXNDArrayLoadFromRawBytes, input.data(), input.size()));
}

void load_numpy(std::string_view input) {
  if (input.starts_with("\x93NUMPY")) load(input);
  if (input.starts_with("PK")) load(with_right_checksums(std::string(input)));
}

void load_safetensors(std::string_view input) {
  if (input.size() > sizeof(uint64_t) && input[sizeof(uint64_t)] == '{') load(input);
}

}  // namespace fuzz
