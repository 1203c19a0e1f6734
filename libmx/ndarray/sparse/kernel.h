#pragma once

#include <unordered_map>

#include "mx/common/error.h"
#include "mx/ndarray/invoke.h"
#include "sparse/entries.h"

/// \file
/// Sparse kernels, looked up by operator and storage types. They serve operators with one output.

namespace mx::sparse {

/// A use of an operator that has passed inference.
struct Query {
  const Operator& op;
  Types in;
  /// Its storage is that of the array to write to, or undefined without one.
  TensorType out;

  bool is_dense(int input) const { return in[input].storage == StorageType::dense; }
  bool is_rows(int input) const { return in[input].storage == StorageType::row_sparse; }
  bool is_csr(int input) const { return in[input].storage == StorageType::csr; }
};

/// What a sparse kernel gets. `out` has the storage that the kernel promised. If it is sparse it may be one
/// of the inputs; if it is dense, only where the declaration says `in_place`.
struct SparseCall {
  const Operator& op;
  std::span<const NDArray> in;
  const NDArray& out;
};

struct Kernel {
  StorageType result = StorageType::dense;
  /// Null where the dense kernel costs no more than the result does, so that nothing needs to be said.
  void (*run)(const SparseCall&) = nullptr;
};

using Choice = std::optional<Kernel>;
/// Gives nothing for storage types that it has no kernel for.
using Rule = Choice (*)(const Query&);

class Table {
 public:
  static const Table& get();

  void add(std::initializer_list<std::string_view> operators, Rule rule);
  /// For an operator whose result may be sparse though its inputs are dense.
  void add_maker(std::string_view name, Rule rule);

  Choice find(const Query& query) const;
  bool is_maker(const Definition& definition) const;

 private:
  std::unordered_map<const Definition*, Rule> rules_;
  std::vector<const Definition*> makers_;
};

void add_elementwise_rules(Table& table);
void add_product_rules(Table& table);
void add_reduction_rules(Table& table);
void add_selection_rules(Table& table);
void add_update_rules(Table& table);

/// The text of a setting, which the operator has already accepted.
std::string_view setting(const Operator& op, std::string_view name, std::string_view otherwise);
bool is_set(const Operator& op, std::string_view name, bool otherwise = false);

/// The result of the dense kernel of `op` for dense arrays, of any shapes that it accepts.
NDArray run_dense(const Operator& op, std::span<const NDArray> inputs, const Shape& shape, DType dtype);
/// A sparse kernel that runs it on the stored values of the one input, and keeps their indices.
void map_stored(const SparseCall& call);

/// The part of `run_kernel` for calls that involve sparse arrays.
void dispatch(const Invocation& call, Types out_types, Arrays& outputs);

}  // namespace mx::sparse
