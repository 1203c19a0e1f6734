#pragma once

#include "mx/common/shape.h"

namespace mx {

/// How users spell shapes. Classically 0 is an unknown size and () an unknown rank; in NumPy
/// mode -1 marks both, so that scalars and empty arrays can be written.
enum class NumpyShapeMode : uint8_t { off = 0, this_thread = 1, all_threads = 2 };

NumpyShapeMode numpy_shape_mode();
void set_numpy_shape_mode(NumpyShapeMode mode);
inline bool is_numpy_shape() { return numpy_shape_mode() != NumpyShapeMode::off; }

/// The possibly incomplete shape that a user means by `dims` in the current mode.
Shape shape_from_user(const Dims& dims);

/// The sizes of `shape` as the current mode spells them; none if its rank is unknown.
Dims shape_to_user(const Shape& shape);

}  // namespace mx
