#pragma once

#include "mx/operator/graph.h"
#include "mx/symbol/type_inference.h"

namespace mx {

/// Appends the steps of `symbol` to `graph`, with one of `variables` for each of its own, and
/// returns its outputs. `types` are those of the symbol for these variables.
Values lower(Graph& graph, const Symbol& symbol, const TypeInference& types, const Values& variables);

/// The types of `symbol` when its variables, in the order of InputKind::all, have these.
TypeInference infer_for(const Symbol& symbol, std::span<const TensorType> variables);

/// Appends `symbol` as a function of `variables`, inferring its types first.
Values call_symbol(Graph& graph, const Symbol& symbol, const Values& variables);

}  // namespace mx
