#include "constant_cache.h"

#include "mx/common/fork.h"
#include "mx/ndarray/invoke.h"

namespace mx {
namespace {

using Cached = Instance::CachedConstant;

// Results live as long as an instance holds them; this table only finds them.
class SharedConstants {
 public:
  using Key = std::pair<std::vector<Cached::Source>, std::string>;

  std::shared_ptr<const Cached> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = table_.find(key);
    return found == table_.end() ? nullptr : found->second.lock();
  }

  void add(Key key, const std::shared_ptr<const Cached>& cached) {
    const std::lock_guard lock(mutex_);
    if (table_.size() >= next_sweep_) {
      std::erase_if(table_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * table_.size();
    }
    table_[std::move(key)] = cached;
  }

 private:
  Mutex mutex_;
  std::map<Key, std::weak_ptr<const Cached>> table_;
  size_t next_sweep_ = 0;
};

// Results that have failed, or still may, are computed again once a wait has raised an error.
bool is_usable(const std::shared_ptr<const Cached>& cached) {
  const auto is_whole = [](const NDArray& result) { return engine::is_whole(*result.variable()); };
  return cached && (cached->raised_failures == engine::raised_failures() ||
                    std::ranges::all_of(cached->results, is_whole));
}

}  // namespace

void refresh(std::shared_ptr<const Cached>& cached, const Program::Constant& constant,
             std::span<const NDArray> variables) {
  Arrays inputs;
  std::vector<Cached::Source> sources;
  for (const int slot : constant.variables) {
    inputs.push_back(variables[slot]);
    sources.emplace_back(variables[slot].location(), variables[slot].version());
  }
  // Outsiders write to exposed storage without changing its version.
  const bool is_trusted = std::ranges::none_of(inputs, &NDArray::is_exposed);
  if (is_trusted && is_usable(cached) && cached->sources == sources) return;

  static auto* const shared = new SharedConstants;
  SharedConstants::Key key(sources, constant.signature);
  cached = is_trusted ? shared->find(key) : nullptr;
  if (is_usable(cached)) return;
  const uint64_t raised_failures = engine::raised_failures();
  Arrays results(constant.graph.outputs.size());
  evaluate(constant.graph, std::move(inputs), results);
  cached = std::make_shared<const Cached>(Cached{std::move(sources), std::move(results), raised_failures});
  if (is_trusted) shared->add(std::move(key), cached);
}

}  // namespace mx
