#include "image/augmentation.h"
#include "image/normalization.h"

namespace mx::io {
namespace {

class ImageDataset final : public RecordDataset {
 public:
  explicit ImageDataset(std::optional<DType> dtype) : own_dtype_(dtype) { augmenter = "aug_default"; }

  void fields(Fields& f) override {
    record_fields(f);
    f("path_imgidx", index_path, "The .idx file of the records to read. It saves a scan of the file.");
    f.ignored("device_id", "int, optional, default='0'");
    f("seed_aug", augmentation_seed, "Seed of the augmentation, instead of `seed`.");
    augmentation_.fields(f);
    // MXNet's integer forms accept these, but do not list them.
    const bool is_listed = !own_dtype_;
    f("mirror", mirrors_, "Mirror every image.").listed_if(is_listed);
    f("rand_mirror", mirrors_at_random_, "Mirror half of the images.").listed_if(is_listed);
    normalization_.fields(f, is_listed);
    f("max_random_contrast", max_contrast_,
      "How far a random factor may be from 1, after the mean is subtracted.")
        .listed_if(is_listed);
    f("max_random_illumination", max_illumination_, "The largest random value to add after that.")
        .listed_if(is_listed);
  }

  void open() override {
    const DType dtype = batching.dtype.value_or(own_dtype_.value_or(DType::float32));
    require(own_dtype_.value_or(dtype) == dtype, "this iterator gives ", own_dtype_, ", not ", dtype);
    require(is_floating(dtype) || (max_contrast_ == 0 && max_illumination_ == 0),
            "max_random_contrast and max_random_illumination need a floating dtype, not ", dtype);
    require(label_width >= 1, "label_width must be at least 1, not ", label_width);
    open_records();
    augmentation_.open(channels(), size());
    dense_types = {{data_shape, dtype}, {label_width == 1 ? Shape{} : Shape{label_width}, DType::float32}};
    normalization_.open(dense_types.data, [&](FunctionRef<void(const Image&)> visit) {
      RandomStream random({}, 0);
      for_each_record([&](const ImageRecord& record) { visit(augmentation_.apply(record.image, random)); });
    });
  }

 private:
  void fill_row(ImageRecord& record, RandomStream& random, const View& data,
                const View& label) const override {
    const Image image = augmentation_.apply(record.image, random);
    const Normalization::Variation variation{mirrors_ || (mirrors_at_random_ && random.below(2) == 1),
                                             1 + uniform(random, -max_contrast_, max_contrast_),
                                             uniform(random, -max_illumination_, max_illumination_)};
    normalization_.write(image, variation, data);
    std::ranges::copy(record.labels, label.as<float>());
  }

  std::optional<DType> own_dtype_;
  Augmentation augmentation_;
  Normalization normalization_;
  bool mirrors_ = false;
  bool mirrors_at_random_ = false;
  float max_contrast_ = 0;
  float max_illumination_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> make_image_dataset(std::optional<DType> dtype) {
  return std::make_unique<ImageDataset>(dtype);
}

}  // namespace mx::io
