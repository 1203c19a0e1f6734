#include "image/codec.h"

#include "image/geometry.h"
#include "mx/common/file.h"
#include "mx/io/images.h"

namespace mx::io {
namespace {

constexpr auto whole = [](Size size) { return Box{0, 0, size}; };

bool is_jpeg(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8")) return true;
  if (bytes.starts_with("\x89PNG")) return false;
  const std::string_view guess = guess_content(bytes.substr(0, 64));
  fail("the image is neither JPEG nor PNG", guess.empty() ? "" : "; it seems to be ", guess);
}

}  // namespace

ImageHeader read_image_header(std::string_view bytes) {
  const ImageHeader header = is_jpeg(bytes) ? read_jpeg_header(bytes) : read_png_header(bytes);
  check_image_size(header.size);
  return header;
}

int orientation_to_apply(const ImageHeader& header, Turning turning) {
  const bool is_kept = turning == Turning::none || (turning != Turning::all && header.has_late_exif) ||
                       (turning == Turning::as_imdecode && header.starts_with_jfif);
  return is_kept ? 1 : header.orientation;
}

Image decode_image(std::string_view bytes, int channels, Turning turning, CropChooser choose) {
  const int orientation = is_jpeg(bytes) ? orientation_to_apply(read_jpeg_header(bytes), turning) : 1;
  if (is_jpeg(bytes) && orientation == 1) return decode_jpeg(bytes, channels, choose);
  Image image = oriented(is_jpeg(bytes) ? decode_jpeg(bytes, channels, whole) : decode_png(bytes, channels),
                         orientation);
  image.crop(choose(image.size));
  return image;
}

Image decode_image(std::string_view bytes, int channels, Turning turning) {
  return decode_image(bytes, channels, turning, whole);
}

std::string encode_image(const NDArray& image, std::string_view format, int quality) {
  const Shape& shape = image.shape();
  const int64_t channels = shape.rank() == 2 ? 1 : (shape.rank() == 3 ? shape[2] : 0);
  require(image.dtype() == DType::uint8 && (channels == 1 || channels == 3 || channels == 4),
          "an image must be uint8 of shape (height, width) or (height, width, 1, 3 or 4), not ",
          image.type());
  check_image_size({shape[1], shape[0]});
  require(format == "jpg" || format == "png", "the format must be 'jpg' or 'png', not '", format, "'");
  const int best = format == "jpg" ? 100 : 9;
  require(quality >= 0 && quality <= best, "the quality of a ", format, " must be from 0 to ", best, ", not ",
          quality);
  std::string bytes;
  image.read([&](const View& view) {
    const Pixels<uint8_t> pixels{view.as<uint8_t>(), {shape[1], shape[0]}, channels};
    bytes = format == "jpg" ? encode_jpeg(pixels, quality) : encode_png(pixels, quality);
  });
  return bytes;
}

}  // namespace mx::io
