#include "batch_reader.h"

#include <cstring>
#include <utility>

namespace mx::io {
namespace {

// Without a source, the row becomes zeros.
void set_row(Batch& batch, int64_t row, std::optional<int64_t> source) {
  batch.ids[row] = source ? batch.ids[*source] : 0;
  for (const NDArray* array : {&batch.data, &batch.label}) {
    if (array->is_none()) continue;
    const View target = row_of(*array, row);
    if (source) {
      std::memmove(target.data, row_of(*array, *source).data, target.bytes());
    } else {
      std::memset(target.data, 0, target.bytes());
    }
  }
}

}  // namespace

bool RawBatch::drop_failed_rows(bool wraps) {
  if (std::ranges::count(failures, std::exception_ptr()) == std::ssize(failures)) return true;
  const int64_t size = std::ssize(batch.ids);
  int64_t kept = 0;
  for (int64_t row = 0; row < size - batch.pad; ++row) {
    if (!failures[row]) set_row(batch, kept++, row);
  }
  if (kept == 0) return false;
  for (int64_t row = kept; row < size; ++row)
    set_row(batch, row, wraps ? std::optional(row % kept) : std::nullopt);
  batch.pad = static_cast<int>(size - kept);
  return true;
}

void BatchReader::start_epoch() {
  ++epoch_;
  serial_ = 0;
  has_started_ = has_ended_ = false;
}

void BatchReader::read_examples(std::vector<Example>& examples, size_t count) {
  while (examples.size() < count) {
    Example example;
    if (!dataset_.read(example)) return;
    example.pass = epoch_;
    example.serial = serial_++;
    examples.push_back(std::move(example));
  }
}

void BatchReader::pad(RawBatch& raw) {
  const size_t size = dataset_.batching.size;
  raw.batch.pad = static_cast<int>(size - raw.examples.size());
  if (!dataset_.batching.wraps) return;
  // Data that does not fill one batch is repeated.
  while (raw.examples.size() < size) {
    const size_t before = raw.examples.size();
    dataset_.rewind(epoch_);
    read_examples(raw.examples, size);
    require(raw.examples.size() > before, "the files were emptied while they were read");
  }
}

NDArray BatchReader::make_array(const TensorType& row_type, size_t examples) const {
  if (!row_type.is_known()) return {};
  const int64_t size = dataset_.batching.size;
  NDArray array({row_type.shape.with_inserted(0, size), row_type.dtype});
  if (std::cmp_less(examples, size))
    std::memset(row_of(array, static_cast<int64_t>(examples)).data, 0, (size - examples) * row_type.bytes());
  return array;
}

bool BatchReader::read(RawBatch& raw) {
  if (has_ended_) return false;
  const Batching& batching = dataset_.batching;
  const bool is_first = !std::exchange(has_started_, true);
  if (is_first) dataset_.rewind(epoch_);
  read_examples(raw.examples, batching.size);
  has_ended_ = std::cmp_less(raw.examples.size(), batching.size);
  if (raw.examples.empty()) {
    require(!is_first, "there are no examples to read, or fewer than num_parts");
    return false;
  }
  if (has_ended_) pad(raw);
  raw.batch.data = make_array(dataset_.dense_types.data, raw.examples.size());
  raw.batch.label = make_array(dataset_.dense_types.label, raw.examples.size());
  raw.batch.ids.resize(batching.size);
  raw.failures.resize(raw.examples.size());
  return true;
}

}  // namespace mx::io
