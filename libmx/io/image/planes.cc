#include "mx/common/error.h"
#include "mx/io/images.h"
#include "mx/ndarray/invoke.h"

namespace mx::io {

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
