#pragma once

#include "mx/symbol/type_inference.h"

/// \file
/// Programs are dense, so a symbol with sparse values is interpreted. These tell when, and how to store
/// its results.

namespace mx {

/// Whether some value is sparse even if all inputs are dense, and the same for the backward pass.
bool makes_sparse(const Symbol& symbol);
bool makes_sparse_gradient(const Symbol& symbol);

/// What a variable's `__storage_type__` tag says; dense without one.
StorageType tagged_storage(const Node& variable);

struct StorageTypes {
  std::vector<StorageType> outputs;
  std::vector<StorageType> gradients;  ///< For each variable; its own, where nothing tells another.
};

/// `types` must be complete, and `variables` in the order of InputKind::all.
StorageTypes infer_storage(const Symbol& symbol, const TypeInference& types,
                           std::span<const StorageType> variables, bool with_gradients);

}  // namespace mx
