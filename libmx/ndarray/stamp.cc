#include "mx/ndarray/stamp.h"

#include <string_view>

namespace mx {
namespace {

std::string_view bytes_in(const View& values) { return {values.as<char>(), values.bytes()}; }

size_t hash_of(const NDArray& array) {
  size_t hash = 0;
  array.read([&](const View& values) { hash = std::hash<std::string_view>()(bytes_in(values)); });
  return hash;
}

}  // namespace

Stamp::Stamp(const NDArray& array, bool ignores_other_parts) : location_(array.location()) {
  const bool is_hashed = array.is_exposed() || (ignores_other_parts && !array.is_whole_storage());
  // Without a hash only our own writes count, or an export that was merely read would spoil a backward pass.
  version_ = is_hashed ? array.version() : array.variable()->version();
  if (is_hashed) hash_ = hash_of(array);
}

bool Stamp::matches(const NDArray& array) const {
  if (array.location() != location_) return false;
  if (!hash_) return array.variable()->version() == version_;
  return (!array.is_exposed() && array.version() == version_) || hash_of(array) == hash_;
}

bool are_identical(const NDArray& a, const NDArray& b) {
  if (a.type() != b.type()) return false;
  bool are_equal = false;
  engine::run_here([&] { are_equal = bytes_in(a.view()) == bytes_in(b.view()); },
                   {{a.variable(), b.variable()}, {}});
  return are_equal;
}

}  // namespace mx
