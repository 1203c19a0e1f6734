#pragma once

#include "mx/graph/graph.h"
#include "mx/symbol/type_inference.h"

namespace mx {

/// Whether a program calls the operator itself, between its compiled segments: it reads values, gets whole
/// arrays, or has bodies.
bool is_host_call(const Operator& op);

/// Appends the steps of one node of a symbol with these `types`, and returns its outputs.
Values lower(Graph& graph, const Node& node, const TypeInference& types, const Values& operands);

/// The same for the whole symbol, with one of `variables` for each of its own.
Values lower(Graph& graph, const TypeInference& types, const Values& variables);

/// The complete types of the symbol of `blank`, from those of its variables and what is known of its outputs.
TypeInference infer_for(const TypeInference& blank, Types variables, Types outputs = {});

/// The multiply-adds of all steps.
double multiply_adds(const Graph& graph);

}  // namespace mx
