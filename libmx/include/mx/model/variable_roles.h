#pragma once

#include "mx/model/summary.h"
#include "mx/symbol/topology.h"

namespace mx {

/// What a variable is for. Files do not say, so it follows from what it feeds, the checkpoint and its name.
enum class Role : uint8_t {
  input,
  label,
  state,  ///< The first state of a recurrent layer.
  parameter,
  auxiliary
};

inline bool is_weight(Role role) { return role == Role::parameter || role == Role::auxiliary; }

const char* name_of(Role role);

/// By the index of the node. Those of operators mean nothing.
std::vector<Role> variable_roles(const Symbol& symbol, const Topology& topology, const ModelFacts& facts);

}  // namespace mx
