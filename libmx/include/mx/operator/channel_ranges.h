#pragma once

#include "mx/operator/fields.h"
#include "mx/operator/inference.h"
#include "mx/operator/kernel_call.h"
#include "mx/operator/ports.h"

namespace mx {

/// Lets an operator read input 0 from, and write its result into, a range of the last axis of a wider array.
/// Parts of a concatenation then need no copies. The wider target is one more input, the last, and becomes
/// the output.
struct ChannelRanges {
  std::optional<int64_t> source_first;
  std::optional<int64_t> target_first;

  void range_fields(Fields& f);
  /// Declares the last input and the output, which otherwise may take the place of `in_place_input`.
  void range_ports(Ports& p, int in_place_input = -1) const;
  /// For an operator that would turn `source` into `result`.
  void infer_ranges(Inference& io, const Shape& source, const Shape& result) const;
  /// Makes sure that the output holds the rest of the target.
  void keep_other_channels(const KernelCall& call) const;
};

}  // namespace mx
