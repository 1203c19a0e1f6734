#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "mx/graph/operator.h"

namespace mx {

inline constexpr std::string_view onnx_prefix = "_onnx_";

/// A global of this type makes the registry call `declare_all` on first use.
struct Family {
  explicit Family(void (*declare_all)()) noexcept;

  void (*declare)();
  const Family* next;
};

/// The operators at one moment. It never changes, so it is read without locks: adding operators makes a new
/// one. Registries and their definitions live for ever.
///
/// Built-in operators named "_internal_...", "_backward_..." or "_onnx_..." are private: only the library may
/// name them.
class Registry {
 public:
  /// The newest registry, with every built-in family declared.
  static const Registry& get();

  /// Any operator, by name or alias; fails if there is none.
  const Definition& at(std::string_view name) const;
  const Definition* find_any(std::string_view name) const;
  /// These two are for names from outside, and know no private operator.
  const Definition& at_public(std::string_view name) const;
  const Definition* find(std::string_view name) const;
  /// Whether `address` is that of a public definition.
  bool is_public(const void* address) const { return public_.contains(address); }
  /// Private ones too.
  const std::vector<const Definition*>& definitions() const { return definitions_; }

  /// A new entry, to be filled in while the families are being declared.
  static Definition& add();
  /// Adds all of `definitions`, which must live for ever from then on, or fails and adds none.
  static void extend(std::span<const Definition* const> definitions);

 private:
  void enter(const Definition& definition, bool is_private);

  std::vector<const Definition*> definitions_;
  std::unordered_map<std::string_view, const Definition*> by_name_;
  std::unordered_set<const void*> public_;
  const Registry* older_ = nullptr;  // other threads may still be reading it
};

}  // namespace mx
