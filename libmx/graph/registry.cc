#include "mx/graph/registry.h"

#include <atomic>
#include <deque>

#include "mx/common/error.h"

namespace mx {
namespace {

constinit const Family* newest_family = nullptr;
constinit std::atomic<const Registry*> newest_registry = nullptr;

// Never destroyed: tasks and finalizers use operators while the process exits.
std::deque<Definition>& built_in() {
  static auto* const definitions = new std::deque<Definition>;
  return *definitions;
}

}  // namespace

Family::Family(void (*declare_all)()) noexcept : declare(declare_all), next(newest_family) {
  newest_family = this;
}

const Registry& Registry::get() {
  [[maybe_unused]] static const bool is_declared = [] {
    built_in().clear();
    for (const Family* family = newest_family; family != nullptr; family = family->next) family->declare();
    auto first = std::make_unique<Registry>();
    for (const Definition& definition : built_in())
      first->enter(definition, definition.name.starts_with("_internal_") ||
                                   definition.name.starts_with("_backward_") ||
                                   definition.name.starts_with(onnx_prefix));
    newest_registry = first.release();
    return true;
  }();
  return *newest_registry.load(std::memory_order_acquire);
}

Definition& Registry::add() { return built_in().emplace_back(); }

void Registry::extend(std::span<const Definition* const> definitions) {
  const Registry* current = &get();
  while (true) {
    auto extended = std::make_unique<Registry>(*current);
    extended->older_ = current;
    for (const Definition* definition : definitions) extended->enter(*definition, false);
    if (!newest_registry.compare_exchange_strong(current, extended.get())) continue;
    std::ignore = extended.release();
    return;
  }
}

void Registry::enter(const Definition& definition, bool is_private) {
  const auto enter_name = [&](std::string_view name) {
    require(by_name_.emplace(name, &definition).second, "the operator name '", name, "' is already taken");
  };
  enter_name(definition.name);
  std::ranges::for_each(definition.aliases, enter_name);
  definitions_.push_back(&definition);
  if (!is_private) public_.insert(&definition);
}

const Definition* Registry::find_any(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Definition* Registry::find(std::string_view name) const {
  const Definition* definition = find_any(name);
  return is_public(definition) ? definition : nullptr;
}

const Definition& Registry::at(std::string_view name) const {
  const Definition* definition = find_any(name);
  return definition == nullptr ? at_public(name) : *definition;
}

const Definition& Registry::at_public(std::string_view name) const {
  const Definition* definition = find(name);
  require(definition != nullptr, "there is no operator '", name,
          "'; if it comes from a plugin, load that first with MXLoadLib or mx.library.load");
  return *definition;
}

}  // namespace mx
