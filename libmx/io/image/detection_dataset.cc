#include <cmath>

#include "image/normalization.h"
#include "image/objects.h"
#include "image/record_dataset.h"
#include "mx/operator/image/codec.h"
#include "mx/operator/image/color.h"

namespace mx::io {
namespace {

/// A random change that is made to some of the images.
template <class Limit>
struct Occasional {
  Limit limit = 0;
  float chance = 0;

  float draw(RandomStream& random) const {
    return random.uniform_float() < chance ? uniform(random, -1, 1) * static_cast<float>(limit) : 0;
  }
};

/// A row of labels is the image's channels, height and width, the number of labels, those, and padding.
class DetectionDataset final : public RecordDataset {
 public:
  DetectionDataset() {
    record_paths = "./data/imgrec.rec";
    augmenter = "det_aug_default";
    label_width = -1;
    normalization_.deviations = {};
  }

  void fields(Fields& f) override {
    record_fields(f);
    f("path_imgidx", index_path, "The .idx file of the records to read.").unlisted();
    f("label_pad_width", padded_width_,
      "Pad labels to this length, if it is positive, or else to the longest in the files.");
    f("label_pad_value", pad_value_, "What to pad labels with.");
    f("resize", resize_, "First scale the shorter side to this, if it is positive.");
    f("rand_crop_prob", crop_chance_, "The chance of a random crop.");
    sampler_.fields(f);
    f("rand_pad_prob", pad_chance_, "The chance that the image is put on a larger canvas.");
    f("max_pad_scale", max_pad_scale_, "The largest ratio of the canvas's sides to the image's.")
        .at_least(1)
        .at_most(1e4);
    f("max_random_hue", hue_.limit, "The largest change of hue, of which a turn has 180.");
    f("random_hue_prob", hue_.chance, "The chance of that change.");
    f("max_random_saturation", saturation_.limit, "The largest change of HSL saturation, out of 255.");
    f("random_saturation_prob", saturation_.chance, "The chance of that change.");
    f("max_random_illumination", lightness_.limit, "The largest change of HSL lightness, out of 255.");
    f("random_illumination_prob", lightness_.chance, "The chance of that change.");
    f("max_random_contrast", contrast_.limit, "How far a random factor of all values may be from 1.");
    f("random_contrast_prob", contrast_.chance, "The chance of that change.");
    f("rand_mirror_prob", mirror_chance_, "The chance of mirroring.");
    f("fill_value", fill_, "The value of the canvas.").at_least(0).at_most(255);
    interpolation_.fields(f);
    f.choice(
        "resize_mode", mode_, {"force", "shrink", "fit"},
        "Stretch the image to `data_shape`; or keep its ratio and put it at the top left, scaled down if "
        "need be, or scaled to fit.");
    normalization_.fields(f, true);
  }

  void open() override {
    interpolation_.validate();
    sampler_.validate();
    open_records();
    if (label_width <= 0) label_width = -1;
    if (padded_width_ <= 0) padded_width_ = label_width > 0 ? label_width : longest_labels();
    dense_types = {{data_shape, batching.dtype.value_or(DType::float32)},
                   {{padded_width_ + int64_t{prefix_length}}, DType::float32}};
    std::ranges::replace(normalization_.deviations, 0.0F, 1.0F);
    normalization_.open(dense_types.data, [&](FunctionRef<void(const Image&)> visit) {
      RandomStream random({}, 0);
      for_each_record([&](const ImageRecord& record) {
        Objects objects(record.labels);
        visit(padded(augment(record.image, objects, random), {0, 0, size()}, 0));
      });
    });
  }

 private:
  enum class Mode : uint8_t { force, shrink, fit };
  static constexpr int prefix_length = 4;

  int longest_labels() const {
    size_t longest = 0;
    for_each_record([&](const ImageRecord& record) { longest = std::max(longest, record.labels.size()); });
    return static_cast<int>(longest);
  }

  void change_colors(Image& image, RandomStream& random) const {
    const std::array shift = {hue_.draw(random) / 180, lightness_.draw(random) / 255,
                              saturation_.draw(random) / 255};
    const bool shifts = shift != std::array<float, 3>{};
    const float factor = 1 + contrast_.draw(random);
    if (!shifts && factor == 1) return;
    Colors colors(image);
    if (shifts) colors.shift_hls(shift[0], shift[1], shift[2]);
    colors.scale_brightness(factor);
    colors.store(image);
  }

  Image put_on_canvas(const Image& image, Objects& objects, RandomStream& random) const {
    const float growth = uniform(random, 0, max_pad_scale_ - 1);
    const auto width = static_cast<float>(image.size.width);
    const auto height = static_cast<float>(image.size.height);
    const Size room{static_cast<int64_t>(growth * width), static_cast<int64_t>(growth * height)};
    const auto x = static_cast<int64_t>(random.below(room.width + 1));
    const auto y = static_cast<int64_t>(random.below(room.height + 1));
    objects.move_into({static_cast<float>(-x) / width, static_cast<float>(-y) / height,
                       1 + (static_cast<float>(room.width - x) / width),
                       1 + (static_cast<float>(room.height - y) / height)});
    return padded(image, {x, y, {image.size.width + room.width, image.size.height + room.height}}, fill_);
  }

  void crop(Image& image, Objects& objects, RandomStream& random) const {
    const std::optional<Region> region = sampler_.crop(image.size, objects, random);
    if (!region) return;
    const auto pixel = [](float part, int64_t side) {
      return std::clamp<int64_t>(std::llround(part * static_cast<float>(side)), 0, side);
    };
    const int64_t x = pixel(region->left, image.size.width);
    const int64_t y = pixel(region->top, image.size.height);
    image.crop(
        {x, y, {pixel(region->right, image.size.width) - x, pixel(region->bottom, image.size.height) - y}});
    check_image_size(image.size);
  }

  Size final_size(Size from) const {
    const Size to = size();
    if (mode_ == Mode::force) return to;
    if (mode_ == Mode::shrink && from.width <= to.width && from.height <= to.height) return from;
    if (to.width * from.height < to.height * from.width)
      return {to.width, std::max<int64_t>(1, from.height * to.width / from.width)};
    return {std::max<int64_t>(1, from.width * to.height / from.height), to.height};
  }

  Image augment(std::string_view bytes, Objects& objects, RandomStream& random) const {
    Image image = decode_image(bytes, channels(), Turning::as_opencv);
    if (const Size from = image.size; resize_ > 0)
      image = interpolation_.resize(std::move(image), with_shorter_side(from, resize_), random);
    change_colors(image, random);
    if (random.uniform_float() < mirror_chance_) {
      image = mirrored(std::move(image));
      objects.mirror();
    }
    if (random.uniform_float() < pad_chance_) image = put_on_canvas(image, objects, random);
    if (random.uniform_float() < crop_chance_) crop(image, objects, random);
    const Size to = final_size(image.size);
    return interpolation_.resize(std::move(image), to, random);
  }

  void fill_row(ImageRecord& record, RandomStream& random, const View& data,
                const View& label) const override {
    require(std::ssize(record.labels) <= padded_width_, "it has ", record.labels.size(),
            " labels, but label_pad_width is ", padded_width_);
    Objects objects(std::move(record.labels));
    Image image = augment(record.image, objects, random);
    auto* out = label.as<float>();
    for (const int64_t value :
         {image.channels, image.size.height, image.size.width, std::ssize(objects.labels())})
      *out++ = static_cast<float>(value);
    std::fill_n(out, padded_width_, pad_value_);
    std::ranges::copy(objects.labels(), out);
    if (image.size != size()) image = padded(image, {0, 0, size()}, 0);
    normalization_.write(image, {}, data);
  }

  int padded_width_ = 0;
  float pad_value_ = -1;
  int resize_ = -1;
  float crop_chance_ = 0;
  CropSampler sampler_;
  float pad_chance_ = 0;
  float max_pad_scale_ = 1;
  Occasional<int> hue_;
  Occasional<int> saturation_;
  Occasional<int> lightness_;
  Occasional<float> contrast_;
  float mirror_chance_ = 0;
  int fill_ = 127;
  InterpolationChoice interpolation_;
  Mode mode_ = Mode::force;
  Normalization normalization_;
};

}  // namespace

std::unique_ptr<Dataset> make_detection_dataset() { return std::make_unique<DetectionDataset>(); }

}  // namespace mx::io
