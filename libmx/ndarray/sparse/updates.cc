#include "sparse/kernel.h"

/// \file
/// Lazy optimizers: the dense kernel runs on the rows that the gradient stores, and the others stay as they
/// are. The inputs are the weight, its gradient, and the states.

namespace mx::sparse {
namespace {

// Making room for a row moves all the others. An array that holds more than this part of its rows gets
// them all, so that later steps cost only what their gradients hold.
constexpr int64_t fill_up_from_one_in = 16;

void put_rows(const NDArray& values, IntegerSpan rows, const NDArray& array) {
  Integers slots = slots_in(array, rows);
  if (std::ranges::find(slots, absent) != slots.end()) {
    Integers wider = united(positions_of(array), rows);
    const int64_t all = array.shape()[0];
    if (std::ssize(wider) > all / fill_up_from_one_in) wider = counting(all);
    set_entries(array, wider, values_at(array, StorageType::row_sparse, wider));
    slots = slots_in(array, rows);
  }
  if (array.is_sparse()) array.sparse().set(array.sparse().parts());  // what was given is out of date
  put_pieces(values, slots, values_of(array));
}

void update_lazily(const SparseCall& call) {
  const Integers rows = positions_of(call.in[1]);
  Arrays operands;
  for (const NDArray& input : call.in) {
    operands.push_back(&input == &call.in[1] ? values_of(input)
                                             : values_at(input, StorageType::row_sparse, rows));
  }
  const NDArray weights = run_dense(call.op, operands, operands[0].shape(), call.out.dtype());
  for (size_t state = 2; state < call.in.size(); ++state) put_rows(operands[state], rows, call.in[state]);
  store(call.in[0], call.out);
  put_rows(weights, rows, call.out);
}

Choice lazy_rule(const Query& q) {
  const auto is_csr = [](const TensorType& type) { return type.storage == StorageType::csr; };
  if (!q.is_rows(1) || std::ranges::any_of(q.in, is_csr)) return std::nullopt;
  return Kernel{q.in[0].storage, update_lazily};
}

// As in MXNet, states that are stored in another way than the weight ask for an update of all rows.
Choice optional_rule(const Query& q) {
  const auto is_like_weight = [&](const TensorType& state) { return state.storage == q.in[0].storage; };
  if (is_set(q.op, "lazy_update", true) && std::ranges::all_of(q.in.subspan(2), is_like_weight))
    return lazy_rule(q);
  return Kernel{q.in[0].storage};
}

Choice ftrl_rule(const Query& q) { return q.is_rows(0) ? lazy_rule(q) : std::nullopt; }

}  // namespace

void add_update_rules(Table& table) {
  table.add({"sgd_update", "sgd_mom_update", "adam_update"}, optional_rule);
  table.add({"_sparse_adagrad_update", "_contrib_group_adagrad_update"}, lazy_rule);
  table.add({"ftrl_update"}, ftrl_rule);
}

}  // namespace mx::sparse
