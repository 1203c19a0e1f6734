#pragma once

#include <deque>

#include "mx/symbol/symbol.h"

namespace mx {

/// Operators that take the place of those that cannot be made, so that a graph can still be described.
/// They infer nothing and cannot run. This must outlive their nodes.
class StandIns {
 public:
  /// A stand-in's definition has the name of the real operator, and the reason as its `doc`.
  struct Use {
    Definition definition;
    size_t layers = 0;
  };

  void replace(Node& node, const std::string& operator_name, const std::string& reason);
  /// A file does not say how many outputs a node has, so a stand-in gets those that others read.
  void provide_output(Node& node, uint64_t output) const;

  bool contains(const Node& node) const;
  const std::deque<Use>& uses() const { return uses_; }

 private:
  std::deque<Use> uses_;
};

struct SalvagedSymbol {
  Symbol symbol;
  std::optional<int64_t> version;  ///< Of the MXNet that wrote it, if the file says.
};

/// Like `symbol_from_json`, but with stand-ins where that would fail on an operator or its settings.
SalvagedSymbol salvage_symbol(std::string_view json, StandIns& stand_ins);

}  // namespace mx
