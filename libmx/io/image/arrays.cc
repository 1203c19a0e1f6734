#include "mx/common/error.h"
#include "mx/io/images.h"
#include "mx/ndarray/invoke.h"
#include "mx/operator/image/codec.h"

namespace mx::io {

std::string encode_image(const NDArray& image, std::string_view format, int quality) {
  const Shape& shape = image.shape();
  const int64_t channels = shape.rank() == 2 ? 1 : (shape.rank() == 3 ? shape[2] : 0);
  require(image.dtype() == DType::uint8 && (channels == 1 || channels == 3 || channels == 4),
          "an image must be uint8 of shape (height, width) or (height, width, 1, 3 or 4), not ",
          image.type());
  image::check_image_size({shape[1], shape[0]});
  require(format == "jpg" || format == "png", "the format must be 'jpg' or 'png', not '", format, "'");
  const int best = format == "jpg" ? 100 : 9;
  require(quality >= 0 && quality <= best, "the quality of a ", format, " must be from 0 to ", best, ", not ",
          quality);
  std::string bytes;
  image.read([&](const View& view) {
    const image::Pixels<uint8_t> pixels{view.as<uint8_t>(), {shape[1], shape[0]}, channels};
    bytes = format == "jpg" ? image::encode_jpeg(pixels, quality) : image::encode_png(pixels, quality);
  });
  return bytes;
}

NDArray decode_to_planes(std::string_view bytes, const ImagePart& part, const NDArray& mean) {
  NDArray image({{std::ssize(bytes)}, DType::uint8});
  image.copy_from_host(bytes.data(), bytes.size());
  const auto apply = [&](const char* name, Attributes attributes) {
    image = invoke(name, {&image, 1}, std::move(attributes));
  };
  apply("_cvimdecode", {{"flag", part.channels == 1 ? 0 : -1}, {"to_rgb", false}});
  const Shape whole = image.shape();
  const bool is_whole = part.top == part.bottom;
  const Dims begin = is_whole ? Dims{0, 0, 0} : Dims{part.top, part.left, 0};
  const Dims end{is_whole ? whole[0] : part.bottom, is_whole ? whole[1] : part.right, part.channels};
  require(std::ranges::equal(begin, end, std::less()) && std::ranges::equal(end, whole, std::less_equal()),
          "the part from ", begin, " to ", end, " does not lie in an image of shape ", whole);
  apply("slice", {{"begin", begin}, {"end", end}});
  apply("transpose", {{"axes", Dims{2, 0, 1}}});
  apply("Cast", {{"dtype", DType::float32}});
  return mean.is_none() ? image : invoke("elemwise_sub", Arrays{image, mean});
}

}  // namespace mx::io
