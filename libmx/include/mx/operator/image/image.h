#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "mx/common/error.h"

namespace mx::image {

struct Size {
  int64_t width = 0;
  int64_t height = 0;

  friend bool operator==(const Size&, const Size&) = default;
};

struct Box {
  int64_t x = 0;
  int64_t y = 0;
  Size size;
};

/// Fails if an image of this size is empty, or too large to be taken at a file's or a setting's word.
inline void check_image_size(Size size) {
  constexpr int64_t most_pixels = int64_t{1} << 28;
  require(size.width > 0 && size.height > 0 && size.width <= most_pixels / size.height,
          "an image must have from 1 to 2^28 pixels, not ", size.width, " x ", size.height);
}

/// The nearest byte. Unlike std::lround, this vectorises.
inline uint8_t to_byte(float value) {
  const float raised = value + 0.5F;
  return static_cast<uint8_t>(std::min(std::max(static_cast<int>(raised), 0), 255));
}

/// Borrowed rows of pixels whose channels lie side by side.
template <class T>
struct Pixels {
  T* data = nullptr;
  Size size;
  int64_t channels = 0;
  int64_t stride = size.width * channels;

  T* row(int64_t y) const { return data + (y * stride); }
  T* at(int64_t x, int64_t y) const { return row(y) + (x * channels); }
  int64_t row_length() const { return size.width * channels; }
};

/// Bytes of grey, RGB or RGBA that it owns.
class Image : public Pixels<uint8_t> {
 public:
  Image() = default;
  /// Uninitialised.
  Image(Size sizes, int64_t channel_count) {
    check_image_size(sizes);
    storage_ = std::make_unique_for_overwrite<uint8_t[]>(sizes.width * sizes.height * channel_count);
    static_cast<Pixels&>(*this) = {storage_.get(), sizes, channel_count};
  }

  /// Narrows it to `box` without moving any pixel.
  void crop(const Box& box) {
    data = at(box.x, box.y);
    size = box.size;
  }

 private:
  std::unique_ptr<uint8_t[]> storage_;
};

}  // namespace mx::image
