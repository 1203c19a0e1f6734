#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mx/ndarray/ndarray.h"

namespace mx::io {

/// The bytes of an image file. `image` is uint8 of shape (height, width) or (height, width, channels), in
/// RGB order. `format` is "jpg", with a quality from 0 to 100, or "png", with a compression from 0 to 9.
std::string encode_image(const NDArray& image, std::string_view format, int quality);

/// Columns [left, right) and rows [top, bottom), or with no rows the whole image.
struct ImagePart {
  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  int64_t channels = 3;
};

/// That part of an image file as float32 (channels, height, width) in BGR order, less `mean` unless it is
/// none.
NDArray decode_to_planes(std::string_view bytes, const ImagePart& part, const NDArray& mean);

/// A line of a `.lst` file.
struct ListedImage {
  uint64_t id = 0;
  std::vector<float> labels;
  std::string path;
};

std::vector<ListedImage> read_image_list(const std::string& path);

}  // namespace mx::io
