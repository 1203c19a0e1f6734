#include "mx/operator/registry.h"

#include "mx/operator/declare.h"

namespace mx {
namespace {

constinit const Family* newest_family = nullptr;

}  // namespace

Family::Family(void (*declare_all)()) noexcept : declare(declare_all), next(newest_family) {
  newest_family = this;
}

// Never destroyed: tasks and finalizers use operators while the process exits.
Registry& Registry::storage() {
  static auto* const registry = new Registry;
  return *registry;
}

const Registry& Registry::get() {
  static const Registry* const registry = [] {
    storage() = Registry();
    for (const Family* family = newest_family; family != nullptr; family = family->next) family->declare();
    storage().index();
    return &storage();
  }();
  return *registry;
}

Definition& Registry::add() { return storage().definitions_.emplace_back(); }

void Registry::index() {
  for (const Definition& definition : definitions_) {
    const auto enter = [&](std::string_view name) {
      require(by_name_.emplace(name, &definition).second, "two operators are called ", name);
    };
    enter(definition.name);
    std::ranges::for_each(definition.aliases, enter);
    addresses_.insert(&definition);
  }
}

const Definition* Registry::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Definition& Registry::at(std::string_view name) const {
  const Definition* definition = find(name);
  require(definition != nullptr, "there is no operator '", name, "'");
  return *definition;
}

}  // namespace mx
