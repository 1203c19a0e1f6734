#include "batch.h"

#include <cstring>

#include "mx/kernels/convert.h"
#include "mx/kernels/vectorize.h"

namespace mx::kvstore {
namespace {

constexpr int64_t most_bytes = int64_t{4} << 20;

/// Adds all rows of a matrix to its first.
template <class T>
void add_rows(const View& matrix) {
  const int64_t width = matrix.shape[1];
  const ReadAs<T> values(matrix);
  T* const sums = const_cast<T*>(values.data());
  for (int64_t row = 1; row < matrix.shape[0]; ++row) {
    const T* const addends = sums + (row * width);
    vectorized_for<T>([=] {
#pragma omp simd
      for (int64_t index = 0; index < width; ++index) sums[index] += addends[index];
    });
  }
  if (sums != matrix.data) convert_elements(sums, dtype_of<T>, matrix.data, matrix.dtype, width);
}

}  // namespace

void Batch::add(Exchange exchange, const View& input, const View& output, std::function<void()> done) {
  if (exchange != exchange_ || input.dtype != dtype_) flush();
  exchange_ = exchange;
  dtype_ = input.dtype;
  const auto array_bytes = static_cast<int64_t>(input.bytes());
  for (int64_t offset = 0; offset < array_bytes;) {
    if (bytes_ == most_bytes) flush();
    const int64_t bytes = std::min(array_bytes - offset, most_bytes - bytes_);
    pieces_.push_back({input.as<char>() + offset, output.as<char>() + offset, bytes, array_bytes});
    bytes_ += bytes;
    offset += bytes;
  }
  on_flush_.push_back(std::move(done));
}

void Batch::flush() {
  if (bytes_ > 0) exchange_ == Exchange::sum ? sum() : gather();
  pieces_.clear();
  bytes_ = 0;
  for (const std::function<void()>& done : std::exchange(on_flush_, {})) done();
}

void Batch::pack(char* buffer) const {
  for (const Piece& piece : pieces_) buffer = std::copy_n(piece.input, piece.bytes, buffer);
}

// Each rank sums one share, in the order of the ranks. That moves as few bytes as MPI_Allreduce, whose
// rounding would depend on an element's place in the batch, and so on timing.
void Batch::sum() const {
  const auto element_bytes = static_cast<int64_t>(size_of(dtype_));
  const int64_t share = ceil_div(bytes_ / element_bytes, ranks_.size());
  const ScratchView packed({ranks_.size(), share}, dtype_);
  const ScratchView received(packed.shape, dtype_);
  pack(packed.as<char>());
  std::memset(packed.as<char>() + bytes_, 0, packed.bytes() - bytes_);
  ranks_.all_to_all(packed.data, received.data, share * element_bytes);
  switch (compute_dtype(dtype_)) {
    case DType::float32: add_rows<float>(received); break;
    case DType::float64: add_rows<double>(received); break;
    default: add_rows<int64_t>(received);
  }
  ranks_.all_gather(received.data, packed.data, share * element_bytes);
  const char* next = packed.as<char>();
  for (const Piece& piece : pieces_) {
    std::memcpy(piece.output, next, piece.bytes);
    next += piece.bytes;
  }
}

void Batch::gather() const {
  const Scratch<char> packed(bytes_);
  const Scratch<char> received(bytes_ * ranks_.size());
  pack(packed.data());
  ranks_.all_gather(packed.data(), received.data(), bytes_);
  const char* next = received.data();
  for (int rank = 0; rank < ranks_.size(); ++rank) {
    for (const Piece& piece : pieces_) {
      std::memcpy(piece.output + (rank * piece.array_bytes), next, piece.bytes);
      next += piece.bytes;
    }
  }
}

}  // namespace mx::kvstore
