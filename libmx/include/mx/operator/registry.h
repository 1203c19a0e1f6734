#pragma once

#include <deque>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "mx/operator/operator.h"

namespace mx {

/// All operators. Entries are never moved or removed.
class Registry {
 public:
  /// The registry with every built-in family declared.
  static const Registry& get();

  /// By name or alias; fails if there is none.
  const Definition& at(std::string_view name) const;
  const Definition* find(std::string_view name) const;
  /// Whether `address` is that of a definition.
  bool contains(const void* address) const { return addresses_.contains(address); }
  const std::deque<Definition>& definitions() const { return definitions_; }

  /// A new entry, to be filled in while the families are being declared.
  static Definition& add();

 private:
  static Registry& storage();
  void index();

  std::deque<Definition> definitions_;
  std::unordered_map<std::string_view, const Definition*> by_name_;
  std::unordered_set<const void*> addresses_;
};

}  // namespace mx
