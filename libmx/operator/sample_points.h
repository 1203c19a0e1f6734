#pragma once

#include "mx/operator/expression.h"
#include "mx/operator/gather.h"

namespace mx {

/// Bilinear samples of (batch, channel, height, width) `images`, which are zero outside. `y` and `x` are in
/// pixels and broadcast to (batch, ...); the result is (batch, channel, ...).
inline Value sample_points(const Value& images, const Value& y, const Value& x) {
  const Shape points = broadcast_shapes(y.shape(), x.shape()).with(0, images.shape()[0]);
  const auto listed = [&](const Value& coordinate) {
    return reshape(broadcast_to(coordinate, points), {points[0], points.product(1, points.rank())});
  };
  const Value samples = call("_internal_sample_points", {images, listed(y), listed(x)});
  return reshape(samples, points.with_inserted(1, images.shape()[1]));
}

/// The vector 0, 1, ..., `count` - 1.
inline Value positions(Graph& graph, int64_t count, DType dtype) { return cast(iota(graph, count), dtype); }

}  // namespace mx
