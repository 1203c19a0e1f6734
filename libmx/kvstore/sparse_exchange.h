#pragma once

#include "collectives.h"

/// \file
/// Sparse arrays travel as records of an array file. The ranks must first learn each other's sizes, so these
/// wait for all of them.

namespace mx::kvstore {

/// The array of each rank, in their order.
std::vector<NDArray> gather_sparse(Collectives& collectives, const Label& label, const NDArray& own);

/// The array of rank 0, dense or sparse. It may overwrite `own`.
NDArray value_of_first_rank(Collectives& collectives, const Label& label, const NDArray& own);

}  // namespace mx::kvstore
