#pragma once

#include <functional>
#include <memory>
#include <span>

#include "mx/graph/operator.h"
#include "mx/ndarray/ndarray.h"

namespace mx::io {

class Dataset;
class Prefetcher;

/// Every batch has arrays of its own, which later batches leave alone.
struct Batch {
  NDArray data;
  NDArray label;
  std::vector<uint64_t> ids;
  int pad = 0;  ///< The examples at the end that only fill the batch up.
};

/// One entry of the registry of iterators.
struct IteratorKind {
  const char* name;
  const char* doc;
  std::function<std::unique_ptr<Dataset>()> make_dataset;

  std::vector<Definition::Argument> describe() const;
};

std::span<const IteratorKind> iterator_kinds();

/// Batches from files, made ahead on threads of its own. What they hold does not depend on the number
/// of threads or on timing. After a fork, each process goes on from the same place.
class DataIterator {
 public:
  /// As MXNet's bindings pass on whatever they are given, an unknown attribute is only warned of,
  /// unless the tag "__strict__" is there.
  DataIterator(const IteratorKind& kind, const Attributes& attributes);
  ~DataIterator();

  /// Starts the next epoch.
  void reset();
  /// Moves to the next batch; false at the end of the epoch.
  bool next();
  /// Fails unless the last call of `next` gave a batch.
  std::shared_ptr<const Batch> current() const;

 private:
  const char* name_;
  std::unique_ptr<Prefetcher> prefetcher_;
};

}  // namespace mx::io
