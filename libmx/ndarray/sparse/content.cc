#include <algorithm>

#include "mx/common/error.h"
#include "mx/kernels/checked_copy.h"
#include "mx/ndarray/invoke.h"
#include "sparse/entries.h"

namespace mx {
namespace {

using namespace sparse;

bool is_csr(const TensorType& type) { return type.storage == StorageType::csr; }

SparseParts no_entries(const TensorType& type) {
  return {NDArray({pieces_shape(type.shape, type.storage, 0), type.dtype}), integer_array({}),
          is_csr(type) ? zero_filled({type.shape[0] + 1}, DType::int64) : NDArray()};
}

void check_sizes(const TensorType& type, const SparseParts& parts) {
  require(parts.indices.shape().rank() == 1, "its indices have shape ", parts.indices.shape(),
          ", but must have one axis");
  const int64_t count = parts.indices.shape()[0];
  const Shape needed = pieces_shape(type.shape, type.storage, count);
  const Shape& given = parts.values.shape();
  // The values may be flat, but rows of another length would be scrambled.
  const bool has_other_rows = count > 1 && needed.rank() > 1 && given.rank() > 1 && given[0] != count;
  require(given.elements() == needed.elements() && !has_other_rows, "it has ", count,
          " indices, which need values of shape ", needed, ", not ", given);
  if (!is_csr(type)) return;
  const Shape& starts = parts.row_starts.shape();
  require(starts == Shape{type.shape[0] + 1} || (count == 0 && starts.elements() == 0),
          "its indptr has shape ", starts, ", but must have one entry more than there are rows");
}

// Fails on an index that is out of range. Returns the first slot whose index does not ascend, if any.
std::optional<int64_t> check_indices(const TensorType& type, const SparseParts& parts) {
  const IntegerSpan indices = integers_in(parts.indices);
  const int64_t count = std::ssize(indices);
  const std::array<int64_t, 2> one_run = {0, count};
  const IntegerSpan starts = is_csr(type) ? integers_in(parts.row_starts) : one_run;
  const int64_t bound = type.shape[is_csr(type) ? 1 : 0];
  require(starts.size() > 1 || count == 0, "it has ", count, " indices, but no rows");
  std::optional<int64_t> unordered;
  for (int64_t row = 0; row + 1 < std::ssize(starts); ++row) {
    const int64_t begin = starts[row];
    const int64_t end = starts[row + 1];
    require(starts[0] == 0 && begin <= end && end <= count && starts.back() == count, "row ", row,
            " has a bad range: indptr must rise from 0 to ", count, ", the number of indices");
    for (int64_t slot = begin; slot < end; ++slot) {
      require(indices[slot] >= 0 && indices[slot] < bound, is_csr(type) ? "column " : "row ", indices[slot],
              " is out of range");
      if (!unordered && slot > begin && indices[slot] <= indices[slot - 1]) unordered = slot;
    }
  }
  return unordered;
}

template <class Check>
auto naming(const TensorType& type, const Check& check) {
  return at_place([&] { return text("a ", name_of(type.storage), " array of shape ", type.shape); }, check);
}

SparseParts put_in_order(const TensorType& type, SparseParts parts, bool allows_repeats) {
  check_sizes(type, parts);
  const bool is_in_order = !check_indices(type, parts);
  const int64_t count = parts.indices.shape()[0];
  if (count == 0) return no_entries(type);
  parts.values = parts.values.reshaped(pieces_shape(type.shape, type.storage, count));
  if (is_in_order) return parts;

  const NDArray array = sparse_array(type, parts);
  const Integers given = positions_of(array);
  Integers positions;
  Integers slots;
  for (const int64_t slot : sorting_order(given)) {
    if (positions.empty() || positions.back() != given[slot]) {
      positions.push_back(given[slot]);
      slots.push_back(slot);
    } else {
      require(allows_repeats, is_csr(type) ? "column " : "row ", integers_in(parts.indices)[slot],
              " is stored twice");
      slots.back() = slot;
    }
  }
  set_entries(array, positions,
              take_pieces(parts.values, slots, parts.values.shape().with(0, std::ssize(slots))));
  return array.sparse().parts();
}

NDArray SparseParts::* member_for(const NDArray& array, int64_t part) {
  check_part(array, part);
  if (part == values_part) return &SparseParts::values;
  return is_csr(array.type()) && part == 0 ? &SparseParts::row_starts : &SparseParts::indices;
}

void set_part(const NDArray& array, int64_t part, const NDArray& source) {
  const auto member = member_for(array, part);
  const auto write = [&] {
    if (part != values_part) require_no_nan(source.view());
    SparseParts parts = array.sparse().given();
    parts.*member = converted(source, part == values_part ? array.dtype() : DType::int64);
    array.sparse().give(std::move(parts));
  };
  require(!source.is_sparse(), "the parts of a sparse array are copied from dense ones");
  engine::run_here(write, {{source.variable()}, {array.variable()}});
}

}  // namespace

std::string_view name_of(StorageType storage) {
  constexpr std::array<std::string_view, 4> names = {"undefined", "default", "row_sparse", "csr"};
  return names[static_cast<int>(storage) + 1];
}

StorageType storage_from_code(int64_t code) {
  require(code >= 0 && code <= 2, "storage type ", code,
          " is unknown; use 0 (default), 1 (row_sparse) or 2 (csr)");
  return static_cast<StorageType>(code);
}

SparseParts SparseContent::parts() {
  const std::lock_guard lock(mutex_);
  if (!checked_)
    checked_ =
        given_ ? naming(type_, [&] { return put_in_order(type_, *given_, false); }) : no_entries(type_);
  return *checked_;
}

void SparseContent::set(SparseParts parts) {
  given_.reset();
  checked_ = std::move(parts);
}

SparseParts SparseContent::given() { return given_ ? *given_ : parts(); }

void SparseContent::give(SparseParts parts) {
  given_ = std::move(parts);
  checked_.reset();
}

NDArray sparse_array(const TensorType& type, SparseParts parts) {
  NDArray array(type);
  array.sparse().set(std::move(parts));
  return array;
}

NDArray checked_sparse_array(const TensorType& type, SparseParts parts) {
  NDArray array(type);
  for (NDArray* part : {&parts.values, &parts.indices, &parts.row_starts}) {
    if (part->is_none()) continue;
    part->wait_to_read();
    if (part == &parts.values || part->dtype() == DType::int64) continue;
    require_no_nan(part->view());
    *part = converted(*part, DType::int64);
  }
  naming(type, [&] {
    check_sizes(type, parts);
    // Without an indptr, nothing in the file vouches for the number of rows, so none is made yet.
    if (parts.indices.shape()[0] > 0) array.sparse().set(put_in_order(type, parts, true));
  });
  return array;
}

int index_part_count(StorageType storage) { return static_cast<int>(storage); }

void check_part(const NDArray& array, int64_t part) {
  require(part >= values_part && part < index_part_count(array.storage()), "an array of storage type ",
          name_of(array.storage()), " has no index array ", part);
}

NDArray get_part(const NDArray& array, int64_t part) {
  const auto member = member_for(array, part);
  NDArray result;
  const auto read = [&] {
    const NDArray source = array.is_sparse() ? array.sparse().given().*member : array;
    result = NDArray(source.type(), array.context());
    store(source, result);
  };
  engine::run_here(read, {{array.variable()}, {}});
  return result;
}

void copy_part(const NDArray& source, const NDArray& target, int64_t part) {
  if (target.is_sparse()) return set_part(target, part, source);
  const NDArray values = get_part(source, part);
  require(values.shape().elements() == target.shape().elements(), "cannot copy a part of shape ",
          values.shape(), " to an array of shape ", target.shape());
  engine::run_here([&] { store(values, target); }, {{}, {target.as_written()}});
}

void check_format(const NDArray& array, bool checks_indices) {
  if (!array.is_sparse()) return;
  SparseParts parts;
  engine::run_here([&] { parts = array.sparse().given(); }, {{array.variable()}, {}});
  naming(array.type(), [&] {
    check_sizes(array.type(), parts);
    if (const std::optional<int64_t> slot =
            checks_indices ? check_indices(array.type(), parts) : std::nullopt) {
      const IntegerSpan indices = integers_in(parts.indices);
      fail("its indices must ascend, but ", indices[*slot], " follows ", indices[*slot - 1]);
    }
  });
}

NDArray to_storage(const NDArray& array, StorageType storage) {
  if (array.is_none() || array.storage() == storage) return array;
  return invoke("_copyto", {&array, 1}, {}, NDArray(with_storage(array.type(), storage), array.context()));
}

}  // namespace mx
