#include "constant_cache.h"

#include "mx/ndarray/invoke.h"

namespace mx {

struct ConstantResults {
  /// Where each input's values lie, and how often they had been written.
  using Sources = SmallVector<std::array<uint64_t, 3>, 6>;

  Sources sources;
  Arrays arrays;
  size_t bytes = 0;
  uint64_t raised_failures = 0;  ///< The engine's count before they were computed.
};

namespace {

using Results = std::shared_ptr<const ConstantResults>;

// One that is made of literals alone has no variable.
int key_of(const Constant& constant) {
  return constant.variables.empty() ? -static_cast<int>(constant.signature.size()) : constant.variables[0];
}

// Results that have failed, or still may, are computed again once a wait has raised an error.
bool is_usable(const Results& results) {
  const auto is_whole = [](const NDArray& array) { return engine::is_whole(*array.variable()); };
  return results && (results->raised_failures == engine::raised_failures() ||
                     std::ranges::all_of(results->arrays, is_whole));
}

Results compute(const Constant& constant, std::span<const NDArray> variables,
                ConstantResults::Sources sources) {
  ConstantResults results{std::move(sources), Arrays(constant.graph.outputs.size()), 0,
                          engine::raised_failures()};
  Arrays inputs;
  for (const int variable : constant.variables) inputs.push_back(variables[variable]);
  evaluate(constant.graph, std::move(inputs), results.arrays);
  for (const NDArray& array : results.arrays) results.bytes += array.type().bytes();
  return std::make_shared<const ConstantResults>(std::move(results));
}

// Results live as long as a cache keeps them; this table only finds them.
Results compute_once(const Constant& constant, std::span<const NDArray> variables,
                     const ConstantResults::Sources& sources) {
  using Key = std::pair<std::vector<std::array<uint64_t, 3>>, std::string>;
  static auto* const table = new std::map<Key, std::weak_ptr<const ConstantResults>>;
  static size_t next_sweep = 0;
  static CallMutex mutex;

  const Key key({sources.begin(), sources.end()}, constant.signature);
  const std::lock_guard lock(mutex);
  const auto found = table->find(key);
  Results results = found == table->end() ? nullptr : found->second.lock();
  if (is_usable(results)) return results;
  results = compute(constant, variables, sources);
  const ForkDelay delay;
  if (table->size() >= next_sweep) {
    std::erase_if(*table, [](const auto& entry) { return entry.second.expired(); });
    next_sweep = 2 * table->size();
  }
  (*table)[key] = results;
  return results;
}

}  // namespace

void ConstantCache::append_results(std::span<const std::shared_ptr<const Constant>> constants,
                                   std::vector<NDArray>& slots) {
  size_t bytes = 0;
  for (const std::shared_ptr<const Constant>& constant : constants) {
    const Results results = results_of(constant, slots);
    slots.insert(slots.end(), results->arrays.begin(), results->arrays.end());
    bytes += results->bytes;
  }
  if (bytes > 0) trim(bytes);
}

Results ConstantCache::results_of(const std::shared_ptr<const Constant>& constant,
                                  std::span<const NDArray> variables) {
  ConstantResults::Sources sources;
  bool is_trusted = true;
  for (const int number : constant->variables) {
    const NDArray& variable = variables[number];
    // Outsiders write to exposed storage without changing its version.
    is_trusted = is_trusted && !variable.is_exposed();
    sources.push_back({variable.location().first, variable.location().second, variable.version()});
  }

  if (!is_trusted) return compute(*constant, variables, sources);
  Results results = kept_for(*constant);
  if (is_usable(results) && std::ranges::equal(results->sources, sources)) return results;
  results = compute_once(*constant, variables, sources);
  keep(constant, results);
  return results;
}

Results ConstantCache::kept_for(const Constant& constant) {
  const std::lock_guard lock(mutex_);
  const auto found = find(constant);
  if (found == kept_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.results;
}

// `results` ends up with the stale ones, which are thus freed outside the lock.
void ConstantCache::keep(const std::shared_ptr<const Constant>& constant, Results results) {
  const std::lock_guard lock(mutex_);
  auto found = find(*constant);
  if (found == kept_.end()) found = kept_.insert({key_of(*constant), {constant}});
  kept_bytes_ += results->bytes;
  found->second.results.swap(results);
  found->second.last_use = ++uses_;
  if (results) kept_bytes_ -= results->bytes;
}

ConstantCache::Table::iterator ConstantCache::find(const Constant& constant) {
  const auto [first, last] = kept_.equal_range(key_of(constant));
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    const Constant& other = *entry.second.constant;
    return &other == &constant || other.signature == constant.signature;
  });
  return found == last ? kept_.end() : found;
}

void ConstantCache::trim(size_t bytes_in_use) {
  Table outside;
  const std::lock_guard lock(mutex_);
  limit_ = std::max(limit_, 2 * bytes_in_use);
  while (kept_bytes_ > limit_) {
    const auto oldest =
        std::ranges::min_element(kept_, {}, [](const auto& entry) { return entry.second.last_use; });
    kept_bytes_ -= oldest->second.results->bytes;
    outside.insert(kept_.extract(oldest));
  }
}

}  // namespace mx
