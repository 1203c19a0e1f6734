#pragma once

#include <algorithm>
#include <span>

#include "mx/common/error.h"
#include "mx/graph/fields.h"
#include "mx/io/iterator.h"
#include "mx/resource/shuffle.h"

namespace mx::io {

/// One example as it comes from its file. Only the dataset knows what the bytes mean.
struct Example {
  uint64_t id = 0;
  std::string data;
  std::string label;
  const std::string* file = nullptr;  ///< With `position`, for messages.
  uint64_t position = 0;
  /// The pass over the data and the place in it, which choose the example's random numbers.
  uint64_t pass = 0;
  uint64_t serial = 0;
};

/// The settings that all iterators share.
struct Batching {
  int size = 0;
  bool wraps = true;
  int64_t prefetch = 4;
  int threads = 1;
  std::optional<DType> dtype;

  void size_fields(Fields& f);
  void output_fields(Fields& f);
};

/// One worker's share of the examples.
struct Share {
  int parts = 1;
  int index = 0;

  void fields(Fields& f, bool is_listed = true);
  /// Its range among `count` examples. The sizes of the shares differ by one at most.
  std::pair<uint64_t, uint64_t> range(uint64_t count) const;
};

/// What an iterator reads. `rewind` and `read` are called by one thread at a time, `fill` by many.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual void fields(Fields& f) = 0;
  /// Checks the settings and opens the files.
  virtual void open() = 0;

  /// Goes to the start. The order of examples depends only on the settings and on `pass`.
  virtual void rewind(uint64_t pass) = 0;
  /// False at the end of the pass.
  virtual bool read(Example& example) = 0;

  /// Writes one row of a batch whose arrays are `dense_types`. By default it copies the example's bytes.
  virtual void fill(Example& example, Batch& batch, int64_t row) const;
  /// Makes the arrays that are not filled row by row. Called on the thread that takes the batch.
  virtual void finish(std::span<const Example> /*examples*/, Batch& /*batch*/) const {}

  Batching batching;
  /// The types of one example and of its label; unknown for an array that `finish` makes.
  struct {
    TensorType data;
    TensorType label;
  } dense_types;
};

/// Row `row` of an array that no task has seen yet.
View row_of(const NDArray& array, int64_t row);

inline RandomKey key_of_seed(int seed) { return RandomKey{}.derive(static_cast<uint32_t>(seed)); }

std::unique_ptr<Dataset> make_csv_dataset();
std::unique_ptr<Dataset> make_libsvm_dataset();
std::unique_ptr<Dataset> make_mnist_dataset();
/// Without a dtype, the setting of that name chooses one.
std::unique_ptr<Dataset> make_image_dataset(std::optional<DType> dtype);
std::unique_ptr<Dataset> make_detection_dataset();

}  // namespace mx::io
