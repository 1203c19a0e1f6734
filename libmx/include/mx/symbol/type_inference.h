#pragma once

#include "mx/symbol/topology.h"

namespace mx {

/// The types of all values in a symbol. Set what is known of the variables, then infer the rest.
class TypeInference {
 public:
  explicit TypeInference(const Symbol& symbol) : TypeInference(symbol, std::make_shared<Topology>(symbol)) {}

  TypeInference(TypeInference&&) = default;
  TypeInference(const TypeInference&) = delete;

  /// A fresh start for the same symbol, with the shapes and dtypes of its variables, in the order of
  /// InputKind::all, and what is known of its outputs. Either list may be empty.
  TypeInference starting_from(Types variables, Types outputs = {}) const;

  const Symbol& symbol() const { return symbol_; }
  const Topology& topology() const { return *topology_; }
  TensorType& type(const Node& variable) { return types_[topology_->entry(variable)]; }
  const TensorType& type(const Node& node, int output = 0) const {
    return types_[topology_->entry(node, output)];
  }
  const TensorType& type(const Entry& entry) const { return types_[topology_->entry(entry)]; }

  /// The types of the variables called `name`; several may be. Fails, listing the names, if none is.
  std::vector<TensorType*> named(const std::string& name);

  /// Each adds what the variables' `__shape__` or `__dtype__` tags say, where nothing was set, and
  /// then applies the operators' rules until nothing changes. Fails on a contradiction.
  void infer_shapes();
  void infer_dtypes();
  /// After `infer_shapes`: follows up a shape that has been set since, without going over the rest.
  void infer_shapes_from(const Node& variable);

  /// With all variables known, this is a quicker way to the same end as `complete`: it finds each node's
  /// outputs from its inputs alone, and returns false at the first for which they do not suffice.
  bool infer_forward();

  /// Infers both, assumes float32 for variables whose dtype stays open, and fails, naming them,
  /// if any shapes stay unknown.
  void complete();

  bool has_all_shapes() const;
  bool has_all_dtypes() const;

 private:
  TypeInference(Symbol symbol, std::shared_ptr<const Topology> topology)
      : symbol_(std::move(symbol)), topology_(std::move(topology)), types_(topology_->entry_count()) {}

  void apply_until_stable(void (Inference::*rule)());
  void apply_from(void (Inference::*rule)(), std::span<const int> first_nodes);
  /// The nodes that read or make each value.
  const std::vector<SmallVector<int>>& nodes_by_entry();

  Symbol symbol_;
  std::shared_ptr<const Topology> topology_;
  std::vector<TensorType> types_;
  std::multimap<std::string_view, TensorType*> by_name_;  // filled on first use
  std::vector<SmallVector<int>> touching_;                // likewise
};

}  // namespace mx
