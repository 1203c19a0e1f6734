#pragma once

#include <set>

#include "mx/runtime/executor.h"

namespace mx {

/// What is known of a symbol's inputs, from which all arrays are to be allocated.
struct BindRequest {
  std::map<std::string, Shape> shapes;
  std::map<std::string, DType> dtypes;
  std::vector<GradRequest> requests;            ///< For each argument.
  std::map<std::string, StorageType> storages;  ///< These come before the variables' tags.
  ContextGroups groups;

  /// Lends the arguments in `shared_arguments`, their gradients, and all auxiliary states.
  const Executor* shared_executor = nullptr;
  std::set<std::string> shared_arguments;
  /// If set, other arrays reuse the buffer of their name where it is big enough, or are added to it.
  std::map<std::string, NDArray>* shared_buffers = nullptr;
};

/// Infers all types and allocates zeros.
Binding allocate_binding(const Symbol& symbol, Context context, const BindRequest& request);

struct ReshapeRequest {
  std::map<std::string, Shape> shapes;
  bool may_change_others = false;  ///< Arrays that `shapes` does not name may change shape.
  bool may_grow = false;           ///< Arrays that grow are allocated anew.
};

/// The arrays and outputs of `executor` for new input shapes. They share its memory wherever they fit.
Binding reshape_binding(const Executor& executor, const ReshapeRequest& request);

/// From "null", "write" or "add".
GradRequest parse_grad_request(std::string_view word);
/// From a code of the C ABI.
GradRequest grad_request_from_code(int64_t code);

}  // namespace mx
