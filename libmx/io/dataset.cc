#include "dataset.h"

namespace mx::io {

void Batching::size_fields(Fields& f) {
  f("batch_size", size, "Examples in a batch.").required().at_least(1).described_as("int (non-negative)");
  f("round_batch", wraps, "Fill the last batch up with the first examples of the epoch, and not with zeros.");
}

void Batching::output_fields(Fields& f) {
  f("prefetch_buffer", prefetch, "The most batches to prepare ahead.")
      .at_least(0)
      .described_as("long (non-negative)");
  f.ignored("ctx", "{'cpu', 'gpu'},optional, default='gpu'");
  f("dtype", dtype, "Type of the data; float32 if unset.");
  // Bindings use these themselves, and pass them on.
  for (const char* name : {"data_name", "label_name"}) f.ignored(name, "string").unlisted();
}

void Share::fields(Fields& f, bool is_listed) {
  f("num_parts", parts, "The number of workers that share the examples.").at_least(1).listed_if(is_listed);
  f("part_index", index, "The share to read, from 0.").at_least(0).listed_if(is_listed);
}

std::pair<uint64_t, uint64_t> Share::range(uint64_t count) const {
  require(index < parts, "part_index is ", index, ", but must be less than num_parts, which is ", parts);
  const auto start = [&](uint64_t part) { return (count / parts * part) + (count % parts * part / parts); };
  return {start(index), start(index + 1)};
}

View row_of(const NDArray& array, int64_t row) {
  View view = array.view();
  view.shape = view.shape.without(0);
  view.data = view.as<char>() + (row * view.bytes());
  return view;
}

void Dataset::fill(Example& example, Batch& batch, int64_t row) const {
  if (!batch.data.is_none()) std::ranges::copy(example.data, row_of(batch.data, row).as<char>());
  if (!batch.label.is_none()) std::ranges::copy(example.label, row_of(batch.label, row).as<char>());
}

}  // namespace mx::io
