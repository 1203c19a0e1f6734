#pragma once

#include "mx/operator/operator.h"

namespace mx {

/// The base of operators whose settings and ports are known only at run time, so that declare.h cannot
/// describe them. It is a kernel that takes part in no optimisation.
class PlainOperator : public Operator {
 public:
  Abilities abilities() const override { return {.kernel = true}; }
  Values expand(const Call& /*call*/) const override { return {}; }
  Values gradient(const Grad& /*g*/) const override { return {}; }
  std::optional<ChannelsLast> channels_last(std::span<const TensorType> /*inputs*/) const override {
    return std::nullopt;
  }
  Value fuse(const Call& /*call*/, const Epilogue& /*epilogue*/) const override { return {}; }
  Activation activation() const override { return {}; }
  std::optional<Dims> permutation(int /*rank*/) const override { return std::nullopt; }
  std::optional<SlidingWindow> window_for_bands() const override { return std::nullopt; }
  double multiply_adds(std::span<const TensorType> /*inputs*/,
                       std::span<const TensorType> /*outputs*/) const override {
    return 0;
  }
};

}  // namespace mx
