#include "mx/operator/image/codec.h"

#include "mx/common/file.h"
#include "mx/operator/image/geometry.h"

namespace mx::image {
namespace {

constexpr std::string_view jpeg_signature = "\xFF\xD8";

bool is_jpeg(std::string_view bytes) {
  if (is_image(bytes)) return bytes.starts_with(jpeg_signature);
  const std::string_view guess = guess_content(bytes.substr(0, 64));
  fail("the image is neither JPEG nor PNG", guess.empty() ? "" : "; it seems to be ", guess);
}

}  // namespace

bool is_image(std::string_view start) {
  return start.starts_with(jpeg_signature) || start.starts_with("\x89PNG");
}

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
  Image image = oriented(
      is_jpeg(bytes) ? decode_jpeg(bytes, channels, whole_image) : decode_png(bytes, channels), orientation);
  image.crop(choose(image.size));
  return image;
}

}  // namespace mx::image
