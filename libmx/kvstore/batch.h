#pragma once

#include <functional>

#include "mpi.h"
#include "mx/common/tensor.h"

namespace mx::kvstore {

enum class Exchange : uint8_t {
  sum,     ///< The output is the sum of all ranks' inputs.
  gather,  ///< The output is all ranks' inputs, one after another.
};

/// Packs arrays into buffers of a bounded size, so that small ones travel together and large ones in pieces.
/// All ranks must add arrays of the same types in the same order.
class Batch {
 public:
  explicit Batch(const mpi::Communicator& ranks) : ranks_(ranks) {}

  /// Calls `done` once `output` is written, which is by the next `flush` at the latest.
  void add(Exchange exchange, const View& input, const View& output, std::function<void()> done);
  void flush();

 private:
  struct Piece {
    const char* input;
    char* output;
    int64_t bytes;
    int64_t array_bytes;
  };

  void pack(char* buffer) const;
  void sum() const;
  void gather() const;

  const mpi::Communicator& ranks_;
  Exchange exchange_ = Exchange::sum;
  DType dtype_ = DType::float32;
  std::vector<Piece> pieces_;
  int64_t bytes_ = 0;
  std::vector<std::function<void()>> on_flush_;
};

}  // namespace mx::kvstore
