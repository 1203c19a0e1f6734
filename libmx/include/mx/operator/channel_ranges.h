#pragma once

#include "mx/graph/operator.h"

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

/// `op`, which has the trait `takes_channel_ranges`, with these.
OperatorRef with_channel_ranges(const Operator& op, const ChannelRanges& ranges);

/// An array that later steps must fill. No file may name its operator, or it would get to see what the
/// memory held before.
Value room_for(Graph& graph, const TensorType& type);
/// `target`, with `data` in its last axis from `first` on.
Value write_channels(const Value& data, const Value& target, int64_t first);

}  // namespace mx
