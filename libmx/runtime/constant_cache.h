#pragma once

#include "mx/common/fork.h"
#include "mx/compiler/compile.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

struct ConstantResults;

/// The results of a segment's constants, which last until their weights change. All caches share the results
/// that come from the same storage. One keeps at most twice the bytes that any of its plans needs.
class ConstantCache {
 public:
  /// Appends the results of `constants` to `slots`, which starts with the variables.
  void append_results(std::span<const std::shared_ptr<const Constant>> constants,
                      std::vector<NDArray>& slots);

 private:
  struct Kept {
    std::shared_ptr<const Constant> constant;
    std::shared_ptr<const ConstantResults> results;
    uint64_t last_use = 0;
  };
  using Table = std::multimap<int, Kept>;  // by the first variable that they read, if any

  std::shared_ptr<const ConstantResults> results_of(const std::shared_ptr<const Constant>& constant,
                                                    std::span<const NDArray> variables);
  std::shared_ptr<const ConstantResults> kept_for(const Constant& constant);
  void keep(const std::shared_ptr<const Constant>& constant, std::shared_ptr<const ConstantResults> results);
  Table::iterator find(const Constant& constant);
  void trim(size_t bytes_in_use);

  Mutex mutex_;
  Table kept_;
  uint64_t uses_ = 0;
  size_t kept_bytes_ = 0;
  size_t limit_ = 0;
};

}  // namespace mx
