#include "mx/common/parse.h"
#include "mx/kernels/convert.h"
#include "sparse/kernel.h"

/// \file
/// Operators that choose or rearrange what is stored.

namespace mx::sparse {
namespace {

void check_index(int64_t index, const Shape& shape, int axis) {
  require(index >= 0 && index < shape[axis], axis == 0 ? "row " : "column ", index,
          " is out of range for shape ", shape);
}

void retain(const SparseCall& call) {
  const Integers wanted = to_integers(call.in[1]);
  for (const int64_t row : wanted) check_index(row, call.out.shape(), 0);
  Integers rows;
  for (const int64_t slot : sorting_order(wanted)) {
    if (rows.empty() || rows.back() != wanted[slot]) rows.push_back(wanted[slot]);
  }
  set_entries(call.out, rows, values_at(call.in[0], StorageType::row_sparse, rows));
}

Choice retain_rule(const Query& q) {
  if (q.is_csr(0)) return std::nullopt;
  return Kernel{StorageType::row_sparse, retain};
}

// The output gets `rows` of a csr matrix, from `first_column` on.
void choose_rows(const SparseCall& call, IntegerSpan rows, int64_t first_column) {
  const SparseParts parts = call.in[0].sparse().parts();
  const IntegerSpan starts = integers_in(parts.row_starts);
  const IntegerSpan columns = integers_in(parts.indices);
  const int64_t width = call.out.shape()[1];
  Integers new_starts = {0};
  Integers new_columns;
  Integers slots;
  for (const int64_t row : rows) {
    for (int64_t slot = starts[row]; slot < starts[row + 1]; ++slot) {
      const int64_t column = columns[slot] - first_column;
      if (column < 0 || column >= width) continue;
      new_columns.push_back(column);
      slots.push_back(slot);
    }
    new_starts.push_back(std::ssize(slots));
  }
  call.out.sparse().set({take_pieces(parts.values, slots, {std::ssize(slots)}), integer_array(new_columns),
                         integer_array(new_starts)});
}

void slice(const SparseCall& call) {
  const Dims begin = parse_dims(setting(call.op, "begin", ""));
  const int64_t step = parse_dims(setting(call.op, "step", ""))[0];
  Integers rows = counting(call.out.shape()[0]);
  for (int64_t& row : rows) row = begin[0] + (row * step);
  choose_rows(call, rows, begin[1]);
}

Choice slice_rule(const Query& q) {
  const bool is_plain = q.is_csr(0) && Shape(parse_dims(setting(q.op, "whole", ""))) == q.in[0].shape &&
                        q.out.shape.rank() == 2 && parse_dims(setting(q.op, "step", ""))[1] == 1;
  if (!is_plain) return std::nullopt;
  return Kernel{StorageType::csr, slice};
}

void take(const SparseCall& call) {
  const std::string_view mode = setting(call.op, "mode", "clip");
  const Shape& shape = call.in[0].shape();
  Integers rows = to_integers(call.in[1]);
  for (int64_t& row : rows) {
    if (mode == "clip") row = std::clamp<int64_t>(row, 0, shape[0] - 1);
    if (mode == "wrap") row = ((row % shape[0]) + shape[0]) % shape[0];
    check_index(row, shape, 0);
  }
  choose_rows(call, rows, 0);
}

bool is_along_rows(const Query& q, std::string_view name, std::string_view otherwise) {
  return q.in[0].shape.axis(parse_integer(setting(q.op, name, otherwise))) == 0;
}

Choice take_rule(const Query& q) {
  if (!q.is_csr(0) || q.in[1].shape.rank() != 1 || q.in[0].shape[0] == 0 || !is_along_rows(q, "axis", "0"))
    return std::nullopt;
  return Kernel{StorageType::csr, take};
}

void stack_rows(const SparseCall& call) {
  Integers positions;
  int64_t offset = 0;
  for (const NDArray& part : call.in) {
    for (const int64_t position : positions_of(part)) positions.push_back(offset + position);
    offset += part.shape().elements();
  }
  const NDArray values({{std::ssize(positions)}, call.out.dtype()});
  int64_t filled = 0;
  for (const NDArray& part : call.in) {
    const View own = values_of(part).view();
    copy(own, values.slice(filled, filled + own.elements()).view());
    filled += own.elements();
  }
  set_entries(call.out, positions, values);
}

Choice concat_rule(const Query& q) {
  const auto is_csr = [](const TensorType& type) { return type.storage == StorageType::csr; };
  if (!std::ranges::all_of(q.in, is_csr) || !is_along_rows(q, "dim", "1")) return std::nullopt;
  return Kernel{StorageType::csr, stack_rows};
}

void reshape_rows(const SparseCall& call) {
  SparseParts parts = call.in[0].sparse().parts();
  const Shape shape = call.out.shape().with(0, parts.values.shape()[0]);
  parts.values = converted(parts.values, call.out.dtype()).reshaped(shape);
  call.out.sparse().set(std::move(parts));
}

// A product with a vector reshapes it, and so its gradient.
Choice reshape_rule(const Query& q) {
  if (!q.is_rows(0) || q.out.shape.empty() || q.out.shape[0] != q.in[0].shape[0]) return std::nullopt;
  return Kernel{StorageType::row_sparse, reshape_rows};
}

void edge_ids(const SparseCall& call) {
  const Shape& shape = call.in[0].shape();
  Integers positions = to_integers(call.in[1]);
  const Integers columns = to_integers(call.in[2]);
  for (size_t index = 0; index < positions.size(); ++index) {
    check_index(positions[index], shape, 0);
    check_index(columns[index], shape, 1);
    positions[index] = (positions[index] * shape[1]) + columns[index];
  }
  const Integers slots = slots_in(call.in[0], positions);
  const NDArray ids = take_pieces(values_of(call.in[0]), slots, call.out.shape());
  for (int64_t index = 0; index < std::ssize(slots); ++index) {
    if (slots[index] == absent) fill(ids.slice(index, index + 1).view(), -1);
  }
  store(ids, call.out);
}

Choice edge_rule(const Query& q) {
  if (!q.is_csr(0)) return std::nullopt;
  return Kernel{StorageType::dense, edge_ids};
}

}  // namespace

void add_selection_rules(Table& table) {
  table.add_maker("_sparse_retain", retain_rule);
  table.add({"_internal_slice"}, slice_rule);
  table.add({"take"}, take_rule);
  table.add({"Concat"}, concat_rule);
  table.add({"_internal_reshape"}, reshape_rule);
  table.add({"_contrib_edge_id"}, edge_rule);
}

}  // namespace mx::sparse
