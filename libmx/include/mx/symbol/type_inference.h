#pragma once

#include <set>

#include "mx/symbol/topology.h"

namespace mx {

/// The types of all values in a symbol. Set what is known of the variables, then infer the rest.
class TypeInference {
 public:
  explicit TypeInference(const Symbol& symbol) : TypeInference(symbol, std::make_shared<Wiring>(symbol)) {}

  TypeInference(TypeInference&&) = default;
  TypeInference(const TypeInference&) = delete;

  /// A fresh start for the same symbol, with the shapes and dtypes of its variables, in the order of
  /// InputKind::all, and what is known of its outputs. Either list may be empty.
  TypeInference starting_from(Types variables, Types outputs = {}) const;

  const Symbol& symbol() const { return symbol_; }
  const Topology& topology() const { return wiring_->topology; }
  TensorType& type(const Node& variable) { return types_[topology().entry(variable)]; }
  const TensorType& type(const Node& node, int output = 0) const {
    return types_[topology().entry(node, output)];
  }
  const TensorType& type(const Entry& entry) const { return types_[topology().entry(entry)]; }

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
  /// The entries that each operator reads and makes. A new shape finds the caches full of a network's data,
  /// so inference walks these lists and not the nodes.
  struct Wiring {
    struct Use {
      const Node* node;
      SmallVector<int, 8> entries;  ///< The inputs, and then the outputs.
      size_t input_count;
    };

    explicit Wiring(const Symbol& symbol);

    Topology topology;
    std::vector<int> variables;
    std::vector<Use> operators;
  };

  TypeInference(Symbol symbol, std::shared_ptr<const Wiring> wiring)
      : symbol_(std::move(symbol)), wiring_(std::move(wiring)), types_(topology().entry_count()) {}

  void apply_until_stable(void (Inference::*rule)());
  void apply_from(void (Inference::*rule)(), std::set<int> pending);
  /// The operators that read or make each value.
  const std::vector<SmallVector<int>>& operators_by_entry();

  Symbol symbol_;
  std::shared_ptr<const Wiring> wiring_;
  std::vector<TensorType> types_;
  std::multimap<std::string_view, TensorType*> by_name_;  // filled on first use
  std::vector<SmallVector<int>> touching_;                // likewise
};

}  // namespace mx
