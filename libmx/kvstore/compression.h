#pragma once

#include "mx/kvstore/kvstore.h"

namespace mx::kvstore {

/// 2-bit compression: each element travels as +threshold, -threshold or 0. What that leaves out is kept,
/// and added to the sender's next push.
class Compressor {
 public:
  /// One that is off.
  Compressor() = default;
  explicit Compressor(const Attributes& settings);

  bool is_on() const { return threshold_ > 0; }
  float threshold() const { return threshold_; }
  /// Fails if this is on, and cannot compress the slot's dtype.
  void check(const Slot& slot) const;
  /// The codes for `value`, four to a byte. Each `sender` has a remainder of its own.
  NDArray encode(const Slot& slot, size_t sender, const NDArray& value);

 private:
  float threshold_ = 0;
  std::map<std::pair<int, size_t>, NDArray> remainders_;
};

/// The sum of the arrays of `type` whose codes lie one after another in `codes`.
NDArray decode(const NDArray& codes, const TensorType& type, float threshold);

}  // namespace mx::kvstore
