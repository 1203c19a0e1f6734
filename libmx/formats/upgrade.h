#pragma once

#include "mx/symbol/symbol.h"

namespace mx {

/// What a symbol file says of the MXNet that wrote it.
struct FileOrigin {
  int64_t version = 800;
  bool is_numpy_shape = false;
};

/// The operator that a file means by `op`: a public one, or a private one that an earlier libmx stored.
const Definition& definition_in_files(const std::string& op);

/// Brings a node that was just read up to today's conventions, and parses its operator.
/// `definition` is null for a variable.
void finish_loaded_node(Node& node, const Definition* definition, Subgraphs subgraphs,
                        const FileOrigin& origin);

}  // namespace mx
