#pragma once

#include "mx/symbol/type_inference.h"

/// \file
/// Plans are dense, so a program calls the operators that meet sparse values one by one. These tell which
/// those are, and how to store their results.

namespace mx {

/// Whether a result may be sparse even if all inputs are dense.
bool asks_for_sparse(const Operator& op);

/// What a variable's `__storage_type__` tag says; dense without one.
StorageType tagged_storage(const Node& variable);

struct StorageTypes {
  std::vector<StorageType> outputs;
  std::vector<StorageType> gradients;  ///< For each variable; its own, where nothing tells another.
  std::vector<bool> meets_sparse;      ///< By node, in the forward pass.
};

/// `variables` are in the order of InputKind::all. The results of host calls count as dense: a
/// segment that gets a sparse one after all is split again.
StorageTypes infer_storage(const TypeInference& types, std::span<const StorageType> variables,
                           bool with_gradients);

}  // namespace mx
