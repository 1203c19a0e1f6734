#pragma once

#include <unordered_map>

#include "mx/symbol/symbol.h"

namespace mx {

/// The nodes of a symbol in depth-first post-order, with a number for each node and each output.
class Topology {
 public:
  explicit Topology(const Symbol& symbol);

  const std::vector<NodeRef>& nodes() const { return nodes_; }
  bool contains(const Node& node) const { return indices_.contains(&node); }
  int index(const Node& node) const { return indices_.at(&node); }
  /// Outputs, hidden ones too, are numbered through all nodes.
  int first_entry(int node_index) const { return first_entries_[node_index]; }
  int entry(const Node& node, int output = 0) const { return first_entry(index(node)) + output; }
  int entry(const Entry& edge) const { return entry(*edge.node, edge.output); }
  int entry_count() const { return first_entries_.back(); }

  /// A variable is auxiliary if it feeds an input that its operator mutates.
  bool is_auxiliary(const Node& node) const { return is_auxiliary_[index(node)]; }
  std::vector<NodeRef> variables(InputKind kind) const;

 private:
  void append(const NodeRef& node);

  std::vector<NodeRef> nodes_;
  std::unordered_map<const Node*, int> indices_;
  std::vector<int> first_entries_ = {0};
  std::vector<bool> is_auxiliary_;
};

/// The nodes that read each value of a symbol, once for each use. Null stands for an output of the symbol.
class Readers {
 public:
  /// The topology must be that of the symbol, and outlive this.
  Readers(const Symbol& symbol, const Topology& topology);

  const std::vector<Node*>& of(const Node& node, int output = 0) const {
    return by_entry_[topology_->entry(node, output)];
  }

 private:
  const Topology* topology_;
  std::vector<std::vector<Node*>> by_entry_;
};

}  // namespace mx
