#pragma once

#include "mx/common/function_ref.h"
#include "mx/operator/image/image.h"

/// \file
/// JPEG and PNG, told apart by their first bytes. Damage that the decoder notices is a failure.

namespace mx::image {

struct ImageHeader {
  Size size;
  int channels = 0;     ///< 1, 3 or 4: the fewest that hold its pixels.
  int orientation = 1;  ///< As in EXIF, where 1 is upright.
  bool starts_with_jfif = false;
  bool has_late_exif = false;  ///< After another APP1 segment, where OpenCV does not look.
  bool has_16_bits = false;
};

/// Which images to turn as their EXIF data says. People's boxes and masks fit the pixels that MXNet gave
/// them.
enum class Turning : uint8_t {
  none,
  all,
  as_opencv,    ///< As MXNet's record iterators.
  as_imdecode,  ///< The same, but not a file that starts with a JFIF segment.
};

int orientation_to_apply(const ImageHeader& header, Turning turning);

/// Given the size of an image, returns the part that is wanted.
using CropChooser = FunctionRef<Box(Size)>;
inline constexpr auto whole_image = [](Size size) { return Box{0, 0, size}; };

bool is_image(std::string_view start);
ImageHeader read_image_header(std::string_view bytes);

/// The pixels, converted to 1, 3 or 4 channels of 8 bits. Of a JPEG that needs no turn, little more than the
/// chosen part is decoded.
Image decode_image(std::string_view bytes, int channels, Turning turning, CropChooser choose = whole_image);

ImageHeader read_jpeg_header(std::string_view bytes);
Image decode_jpeg(std::string_view bytes, int channels, CropChooser choose);
std::string encode_jpeg(const Pixels<uint8_t>& image, int quality);

ImageHeader read_png_header(std::string_view bytes);
Image decode_png(std::string_view bytes, int channels);
std::string encode_png(const Pixels<uint8_t>& image, int compression);

}  // namespace mx::image
