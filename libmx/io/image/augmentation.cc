#include "image/augmentation.h"

#include <cmath>
#include <numbers>

#include "mx/common/parse.h"
#include "mx/operator/image/codec.h"

namespace mx::io {
namespace {

int64_t between(RandomStream& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random.below(high - low + 1));
}

}  // namespace

void Augmentation::fields(Fields& f) {
  f("resize", resize_, "First scale the shorter side to this, if it is positive.");
  f("rand_crop", crops_at_random_, "Crop at a random place, and not in the centre.");
  f("random_resized_crop", crops_by_area_,
    "Crop a part of random area and aspect ratio, and scale it to `data_shape`.");
  f("max_rotate_angle", max_angle_, "Rotate by up to this many degrees either way.").at_least(0);
  f("max_aspect_ratio", max_ratio_,
    "The highest aspect ratio; without `min_aspect_ratio`, its largest distance from 1.")
      .at_least(0);
  f("min_aspect_ratio", min_ratio_, "The lowest aspect ratio.");
  f("max_shear_ratio", max_shear_, "Shear by up to this either way.").at_least(0);
  f("max_crop_size", max_crop_, "The largest side of a square crop that is then scaled to `data_shape`.");
  f("min_crop_size", min_crop_, "The smallest side of that crop.");
  f("max_random_scale", max_scale_, "The highest factor to scale the image by.");
  f("min_random_scale", min_scale_, "The lowest factor to scale the image by.");
  f("max_random_area", max_area_, "The largest part of the area that `random_resized_crop` takes.");
  f("min_random_area", min_area_, "The smallest part of the area that `random_resized_crop` takes.");
  f("max_img_size", max_side_, "The longest side of the canvas after scaling and rotation.").at_least(1);
  f("min_img_size", min_side_, "The shortest side of that canvas.").at_least(0).at_most(1 << 28);
  f("brightness", jitter_.brightness, "How far a random factor of brightness may be from 1.").at_least(0);
  f("contrast", jitter_.contrast, "How far a random factor of contrast may be from 1.").at_least(0);
  f("saturation", jitter_.saturation, "How far a random factor of saturation may be from 1.").at_least(0);
  f("pca_noise", lighting_, "The deviation of noise along the principal components of ImageNet's colours.")
      .at_least(0);
  f("random_h", max_hue_, "The largest change of hue, of which a turn has 180.").at_least(0);
  f("random_s", max_saturation_, "The largest change of HSL saturation, out of 255.").at_least(0);
  f("random_l", max_lightness_, "The largest change of HSL lightness, out of 255.").at_least(0);
  f("rotate", angle_, "Rotate by this many degrees anticlockwise, if it is positive.").at_least(-1);
  f("rotate_list", angle_list_, "Rotate by one of these angles, as in 90,180 or (90, 180).").unlisted();
  f("fill_value", fill_, "The value of pixels that rotation and padding add.").at_least(0).at_most(255);
  interpolation_.fields(f);
  f("pad", pad_, "Pixels to add on each side before cropping.").at_least(0);
}

void Augmentation::open(int channels, Size size) {
  channels_ = channels;
  size_ = size;
  interpolation_.validate();
  const bool is_bare = angle_list_.find_first_of("([") == std::string::npos && !is_none(angle_list_);
  angles_ = at_place([] { return "attribute rotate_list"; },
                     [&] { return parse_dims(is_bare ? text("(", angle_list_, ")") : angle_list_); });
  if (!min_ratio_) {
    min_ratio_ = 1 - max_ratio_;
    max_ratio_ += 1;
  }
  const auto check_range = [](const char* name, double low, double high) {
    require(low > 0 && low <= high && std::isfinite(high), "min_", name, " and max_", name,
            " must give a range of positive numbers, not ", low, " to ", high);
  };
  check_range("aspect_ratio", *min_ratio_, max_ratio_);
  check_range("random_scale", min_scale_, max_scale_);
  check_range("random_area", min_area_, max_area_);
  const bool has_crop_size = min_crop_ != -1 || max_crop_ != -1;
  if (has_crop_size) check_range("crop_size", min_crop_, max_crop_);
  require(!crops_by_area_ || (!has_crop_size && min_scale_ == 1 && max_scale_ == 1),
          "random_resized_crop does not go with min_crop_size, max_crop_size, min_random_scale or "
          "max_random_scale");
}

bool Augmentation::warps() const {
  const bool stretches = !crops_by_area_ && (*min_ratio_ != 1 || max_ratio_ != 1);
  return max_angle_ > 0 || angle_ > 0 || !angles_.empty() || max_shear_ > 0 || min_scale_ != 1 ||
         max_scale_ != 1 || stretches || max_side_ != 1e10F || min_side_ != 0;
}

Image Augmentation::warp(const Image& image, RandomStream& random) const {
  int64_t degrees = angle_ > 0 ? angle_ : between(random, -max_angle_, max_angle_);
  if (!angles_.empty()) degrees = angles_[random.below(angles_.size())];
  const double cosine = std::cos(static_cast<double>(degrees) * std::numbers::pi / 180);
  const double sine = std::sin(static_cast<double>(degrees) * std::numbers::pi / 180);
  const double shear = uniform(random, -max_shear_, max_shear_);
  const float scale = uniform(random, min_scale_, max_scale_);
  const double ratio = crops_by_area_ ? 1 : uniform(random, *min_ratio_, max_ratio_);
  const double across = 2 * scale / (1 + ratio);
  const double down = ratio * across;
  Affine map = {{{(across * cosine) - (shear * sine * down), (across * sine) + (shear * cosine * down)},
                 {-sine * down, cosine * down}}};

  const auto width = static_cast<float>(image.size.width);
  const auto height = static_cast<float>(image.size.height);
  const auto limited = [&](float side) {
    return std::max(min_side_, std::min({max_side_, scale * side, 1e10F}));
  };
  const std::array canvas = {limited(width), limited(height)};
  for (int axis = 0; axis < 2; ++axis)
    map[axis][2] = (canvas[axis] - (map[axis][0] * width) - (map[axis][1] * height)) / 2;
  const Size size{static_cast<int64_t>(canvas[0]), static_cast<int64_t>(canvas[1])};
  return warped(image, map, size, interpolation_.choose(image.size, size, random), fill_);
}

Box Augmentation::place(Size part, Size whole, RandomStream& random) const {
  const auto offset = [&](int64_t room) { return crops_at_random_ ? between(random, 0, room) : room / 2; };
  return {offset(whole.width - part.width), offset(whole.height - part.height), part};
}

std::optional<Box> Augmentation::choose_crop(Size size, RandomStream& random) const {
  constexpr int attempts = 10;
  const bool varies = min_area_ != 1 || max_area_ != 1 || *min_ratio_ != 1 || max_ratio_ != 1;
  for (int attempt = 0; crops_by_area_ && varies && attempt < attempts; ++attempt) {
    const double area = static_cast<double>(size.width * size.height) * uniform(random, min_area_, max_area_);
    const double ratio = uniform(random, *min_ratio_, max_ratio_);
    Size part{std::llround(std::sqrt(area * ratio)), std::llround(std::sqrt(area / ratio))};
    if (random.below(2) == 1) std::swap(part.width, part.height);
    if (part.width < 1 || part.height < 1 || part.width > size.width || part.height > size.height) continue;
    return Box{between(random, 0, size.width - part.width), between(random, 0, size.height - part.height),
               part};
  }
  if (max_crop_ > 0) {
    require(max_crop_ <= std::min(size.width, size.height), "the image is ", size.width, " x ", size.height,
            ", but max_crop_size is ", max_crop_);
    const int64_t side = between(random, min_crop_, max_crop_);
    return place({side, side}, size, random);
  }
  if (size.width < size_.width || size.height < size_.height) return std::nullopt;
  return place(size_, size, random);
}

Image Augmentation::enlarge(Image image, RandomStream& random) const {
  const auto scaled = [](int64_t side, int64_t to, int64_t from) {
    return static_cast<int64_t>(static_cast<float>(to) / static_cast<float>(from) * static_cast<float>(side));
  };
  if (const Size size = image.size; size.height < size_.height) {
    const Size taller{scaled(size.width, size_.height, size.height), size_.height};
    image = interpolation_.resize(std::move(image), taller, random);
  }
  if (const Size size = image.size; size.width < size_.width) {
    const Size wider{size_.width, std::max(size.height, scaled(size.height, size_.width, size.width))};
    image = interpolation_.resize(std::move(image), wider, random);
  }
  return image;
}

void Augmentation::change_colors(Image& image, RandomStream& random) const {
  const bool shifts = max_hue_ > 0 || max_saturation_ > 0 || max_lightness_ > 0;
  if (!shifts && jitter_.brightness == 0 && jitter_.contrast == 0 && jitter_.saturation == 0 &&
      lighting_ == 0)
    return;
  Colors colors(image);
  colors.jitter(jitter_, random);
  if (shifts) {
    // The sum of two draws makes small changes likelier than large ones.
    const auto draw = [&](int limit, float unit) {
      const float small = uniform(random, -0.2F, 0.2F);
      return (small + uniform(random, -0.8F, 0.8F)) * static_cast<float>(limit) / unit;
    };
    const std::array shift = {draw(max_hue_, 180), draw(max_lightness_, 255), draw(max_saturation_, 255)};
    colors.shift_hls(shift[0], shift[1], shift[2]);
  }
  if (lighting_ > 0) colors.add_random_lighting(lighting_, random);
  colors.store(image);
}

Image Augmentation::apply(std::string_view bytes, RandomStream& random) const {
  // If the crop is the first step, the rest of the image need not be decoded.
  bool is_cropped = false;
  Image image = decode_image(bytes, channels_, Turning::as_opencv, [&](Size size) {
    const bool crops_first =
        !warps() && pad_ == 0 && (resize_ <= 0 || with_shorter_side(size, resize_) == size);
    const std::optional<Box> box = crops_first ? choose_crop(size, random) : std::nullopt;
    is_cropped = box.has_value();
    return box.value_or(Box{0, 0, size});
  });
  if (!is_cropped) {
    if (const Size size = image.size; resize_ > 0)
      image = interpolation_.resize(std::move(image), with_shorter_side(size, resize_), random);
    if (warps()) image = warp(image, random);
    if (const int64_t pad = pad_; pad > 0)
      image = padded(image, {pad, pad, {image.size.width + (2 * pad), image.size.height + (2 * pad)}}, fill_);
    const std::optional<Box> box = choose_crop(image.size, random);
    if (!box) image = enlarge(std::move(image), random);
    image.crop(box ? *box : place(size_, image.size, random));
  }
  image = interpolation_.resize(std::move(image), size_, random);
  change_colors(image, random);
  return image;
}

}  // namespace mx::io
