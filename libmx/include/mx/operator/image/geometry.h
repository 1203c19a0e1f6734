#pragma once

#include <array>

#include "mx/operator/image/image.h"

namespace mx::image {

/// Numbered as in OpenCV, whose sampling grids and filters these follow.
enum class Interpolation : uint8_t { nearest, linear, cubic, area, lanczos };

/// Scales `source` to the size of `target`. Defined for uint8_t, float and double.
template <class T>
void resize(const Pixels<T>& source, const Pixels<T>& target, Interpolation method);
Image resized(Image image, Size size, Interpolation method);

/// `size`, scaled so that its shorter side is `side`.
Size with_shorter_side(Size size, int64_t side);

/// Maps (x, y, 1) of a source to a target.
using Affine = std::array<std::array<double, 3>, 2>;

/// `image` moved by `map` onto a canvas of `fill`.
Image warped(const Image& image, const Affine& map, Size size, Interpolation method, uint8_t fill);

/// A canvas of `fill` with `image` at (`place.x`, `place.y`), which must leave room for it.
Image padded(const Image& image, const Box& place, uint8_t fill);

/// Turned upright from an EXIF orientation.
Image oriented(Image image, int orientation);
inline Image mirrored(Image image) { return oriented(std::move(image), 2); }

}  // namespace mx::image
