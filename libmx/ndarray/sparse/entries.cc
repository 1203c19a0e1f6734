#include "sparse/entries.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"

namespace mx::sparse {
namespace {

int64_t piece_length(const Shape& pieces) { return pieces.product(1, pieces.rank()); }

// A call of memcpy takes longer than moving one float.
void move_piece(const char* source, char* target, size_t bytes) {
  bytes == sizeof(float) ? std::memcpy(target, source, sizeof(float)) : std::memcpy(target, source, bytes);
}

int64_t find_slot(IntegerSpan indices, int64_t begin, int64_t end, int64_t index) {
  const auto found = std::lower_bound(indices.begin() + begin, indices.begin() + end, index);
  return found != indices.begin() + end && *found == index ? found - indices.begin() : absent;
}

template <class Bits>
Integers nonzero_pieces_as(const View& values, int64_t length) {
  // The sign bit alone makes a float -0.
  const auto mask =
      static_cast<Bits>(std::numeric_limits<Bits>::max() >> (is_floating(values.dtype) ? 1 : 0));
  const int64_t count = length == 0 ? 0 : values.elements() / length;
  Integers slots;
  for (int64_t slot = 0; slot < count; ++slot) {
    const Bits* piece = values.as<Bits>() + (slot * length);
    if (std::any_of(piece, piece + length, [mask](Bits bits) { return (bits & mask) != 0; }))
      slots.push_back(slot);
  }
  return slots;
}

Integers nonzero_pieces(const View& values, int64_t length) {
  switch (size_of(values.dtype)) {
    case 1: return nonzero_pieces_as<uint8_t>(values, length);
    case 2: return nonzero_pieces_as<uint16_t>(values, length);
    case 4: return nonzero_pieces_as<uint32_t>(values, length);
    default: return nonzero_pieces_as<uint64_t>(values, length);
  }
}

NDArray with_dtype(const NDArray& values, DType dtype) {
  return values.dtype() == dtype ? values : converted(values, dtype);
}

// For a dense source, or a row_sparse one and a csr target.
void store_nonzeros(const NDArray& source, const NDArray& target) {
  const NDArray values = with_dtype(values_of(source), target.dtype());
  const Shape piece = pieces_shape(target.shape(), target.storage(), 1);
  Integers positions = nonzero_pieces(values.view(), piece.elements());
  const NDArray kept = take_pieces(values, positions, piece.with(0, std::ssize(positions)));
  if (source.is_sparse()) {
    const Integers rows = positions_of(source);
    const int64_t width = source.shape()[1];
    for (int64_t& position : positions) position = (rows[position / width] * width) + (position % width);
  }
  set_entries(target, positions, kept);
}

void store_csr_as_rows(const NDArray& source, const NDArray& target) {
  const int64_t width = source.shape()[1];
  Integers rows;
  Integers slots = positions_of(source);
  for (int64_t& slot : slots) {
    if (rows.empty() || rows.back() != slot / width) rows.push_back(slot / width);
    slot = ((std::ssize(rows) - 1) * width) + (slot % width);
  }
  const NDArray values = zero_filled({std::ssize(rows), width}, target.dtype());
  put_pieces(with_dtype(values_of(source), target.dtype()), slots, values);
  set_entries(target, rows, values);
}

}  // namespace

IntegerSpan integers_in(const NDArray& array) {
  return {array.view().as<int64_t>(), static_cast<size_t>(array.shape().elements())};
}

NDArray integer_array(IntegerSpan integers) {
  NDArray array({{std::ssize(integers)}, DType::int64});
  std::ranges::copy(integers, array.view().as<int64_t>());
  return array;
}

Integers to_integers(const NDArray& array) {
  Integers integers(array.shape().elements());
  const NDArray dense = as_dense(array);
  require_no_nan(dense.view());
  copy(dense.view(), view_of(integers.data(), array.shape()));
  return integers;
}

Integers counting(int64_t count) {
  Integers integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

NDArray zero_filled(const Shape& shape, DType dtype) {
  NDArray array({shape, dtype});
  fill(array.view(), 0);
  return array;
}

NDArray converted(const NDArray& array, DType dtype) {
  NDArray result({array.shape(), dtype});
  copy(array.view(), result.view());
  return result;
}

Shape pieces_shape(const Shape& whole, StorageType storage, int64_t count) {
  return storage == StorageType::csr ? Shape{count} : whole.with(0, count);
}

NDArray values_of(const NDArray& array) { return array.is_sparse() ? array.sparse().parts().values : array; }

Integers positions_of(const NDArray& array) {
  const SparseParts parts = array.sparse().parts();
  const IntegerSpan indices = integers_in(parts.indices);
  Integers positions(indices.begin(), indices.end());
  if (array.storage() != StorageType::csr) return positions;
  const IntegerSpan starts = integers_in(parts.row_starts);
  const int64_t width = array.shape()[1];
  for (int64_t row = 0; row + 1 < std::ssize(starts); ++row) {
    for (int64_t slot = starts[row]; slot < starts[row + 1]; ++slot) positions[slot] += row * width;
  }
  return positions;
}

Integers slots_in(const NDArray& array, IntegerSpan positions) {
  Integers slots(positions.begin(), positions.end());
  if (!array.is_sparse()) return slots;
  const SparseParts parts = array.sparse().parts();
  const IntegerSpan indices = integers_in(parts.indices);
  if (array.storage() == StorageType::csr) {
    const IntegerSpan starts = integers_in(parts.row_starts);
    const int64_t width = array.shape()[1];
    for (int64_t& slot : slots)
      slot = find_slot(indices, starts[slot / width], starts[(slot / width) + 1], slot % width);
    return slots;
  }
  if (std::ssize(indices) == array.shape()[0]) return slots;
  if (indices.size() / 8 < slots.size() && std::ranges::is_sorted(slots)) {
    // One walk along both lists is quicker than so many searches.
    int64_t next = 0;
    for (int64_t& slot : slots) {
      while (next < std::ssize(indices) && indices[next] < slot) ++next;
      slot = next < std::ssize(indices) && indices[next] == slot ? next : absent;
    }
  } else {
    parallel_each(std::ssize(slots), 64, [&](int64_t index) {
      slots[index] = find_slot(indices, 0, std::ssize(indices), slots[index]);
    });
  }
  return slots;
}

Integers united(IntegerSpan a, IntegerSpan b) {
  Integers both;
  both.reserve(a.size() + b.size());
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

NDArray take_pieces(const NDArray& values, IntegerSpan slots, const Shape& shape) {
  NDArray pieces({shape, values.dtype()});
  const size_t bytes = piece_length(shape) * size_of(values.dtype());
  if (bytes == 0) return pieces;
  const char* source = values.view().as<char>();
  char* target = pieces.view().as<char>();
  parallel_each(std::ssize(slots), piece_length(shape), [&](int64_t index) {
    if (slots[index] == absent) {
      std::memset(target + (index * bytes), 0, bytes);
    } else {
      move_piece(source + (slots[index] * bytes), target + (index * bytes), bytes);
    }
  });
  return pieces;
}

void put_pieces(const NDArray& pieces, IntegerSpan slots, const NDArray& values) {
  const size_t bytes = piece_length(pieces.shape()) * size_of(values.dtype());
  if (bytes == 0) return;
  const char* source = pieces.view().as<char>();
  char* target = values.view().as<char>();
  parallel_each(std::ssize(slots), piece_length(pieces.shape()), [&](int64_t index) {
    move_piece(source + (index * bytes), target + (slots[index] * bytes), bytes);
  });
}

NDArray values_at(const NDArray& array, StorageType storage, IntegerSpan positions) {
  return take_pieces(values_of(array), slots_in(array, positions),
                     pieces_shape(array.shape(), storage, std::ssize(positions)));
}

void set_entries(const NDArray& array, IntegerSpan positions, const NDArray& values) {
  SparseParts parts{values, integer_array(positions), {}};
  if (array.storage() == StorageType::csr) {
    const int64_t rows = array.shape()[0];
    const int64_t width = array.shape()[1];
    parts.row_starts = NDArray({{rows + 1}, DType::int64});
    auto* starts = parts.row_starts.view().as<int64_t>();
    auto* columns = parts.indices.view().as<int64_t>();
    int64_t slot = starts[0] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      for (; slot < std::ssize(positions) && positions[slot] < (row + 1) * width; ++slot)
        columns[slot] -= row * width;
      starts[row + 1] = slot;
    }
  }
  array.sparse().set(std::move(parts));
}

void store(const NDArray& source, const NDArray& target) {
  if (source.location() == target.location()) return;
  if (!source.is_sparse())
    return target.is_sparse() ? store_nonzeros(source, target) : copy(source.view(), target.view());
  SparseParts parts = source.sparse().parts();
  if (!target.is_sparse()) {
    fill(target.view(), 0);
    put_pieces(with_dtype(parts.values, target.dtype()), positions_of(source), target);
  } else if (source.storage() == target.storage()) {
    parts.values = converted(parts.values, target.dtype());
    target.sparse().set(std::move(parts));
  } else {
    source.storage() == StorageType::csr ? store_csr_as_rows(source, target) : store_nonzeros(source, target);
  }
}

NDArray as_dense(const NDArray& array) {
  if (!array.is_sparse()) return array;
  NDArray dense({array.shape(), array.dtype()});
  store(array, dense);
  return dense;
}

}  // namespace mx::sparse
