#pragma once

#include "image/image.h"
#include "mx/common/function_ref.h"

/// \file
/// JPEG and PNG, told apart by their first bytes. Damage that the decoder notices is a failure.

namespace mx::io {

struct ImageHeader {
  Size size;
  int channels = 0;     ///< 1, 3 or 4: the fewest that hold its pixels.
  int orientation = 1;  ///< As in EXIF, where 1 is upright.
};

/// Given the size of an image, returns the part that is wanted.
using CropChooser = FunctionRef<Box(Size)>;

ImageHeader read_image_header(std::string_view bytes);

/// The pixels as they are stored, converted to 1, 3 or 4 channels.
Image decode_image(std::string_view bytes, int channels);
/// The same, turned as its EXIF data says. Of a JPEG that needs no turn, little more than the chosen
/// part is decoded.
Image decode_upright_image(std::string_view bytes, int channels, CropChooser choose);
Image decode_upright_image(std::string_view bytes, int channels);

ImageHeader read_jpeg_header(std::string_view bytes);
Image decode_jpeg(std::string_view bytes, int channels, CropChooser choose);
std::string encode_jpeg(const Pixels<uint8_t>& image, int quality);

ImageHeader read_png_header(std::string_view bytes);
Image decode_png(std::string_view bytes, int channels);
std::string encode_png(const Pixels<uint8_t>& image, int compression);

}  // namespace mx::io
