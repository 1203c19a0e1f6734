#include "mx/common/shape_mode.h"

#include <atomic>

#include "mx/common/error.h"

namespace mx {
namespace {

std::atomic<bool> on_for_all_threads = false;
thread_local bool on_for_this_thread = false;

}  // namespace

NumpyShapeMode numpy_shape_mode() {
  if (on_for_all_threads) return NumpyShapeMode::all_threads;
  return on_for_this_thread ? NumpyShapeMode::this_thread : NumpyShapeMode::off;
}

void set_numpy_shape_mode(NumpyShapeMode mode) {
  on_for_all_threads = mode == NumpyShapeMode::all_threads;
  on_for_this_thread = mode != NumpyShapeMode::off;
}

Shape shape_from_user(const Dims& dims) {
  require(dims.size() <= max_rank, "a shape may have ", max_rank, " axes, not ", dims.size());
  const bool is_classic = !is_numpy_shape();
  if (is_classic && dims.empty()) return Shape::unknown();
  Shape shape = dims;
  for (int64_t& size : shape) {
    require(size >= unknown_size, "shape ", dims, " has a negative size");
    if (is_classic && size == 0) size = unknown_size;
  }
  return shape;
}

Dims shape_to_user(const Shape& shape) {
  Dims dims(shape.begin(), shape.end());
  if (!is_numpy_shape()) std::replace(dims.begin(), dims.end(), unknown_size, int64_t{0});
  return dims;
}

}  // namespace mx
