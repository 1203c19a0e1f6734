#include "image/normalization.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "mx/common/file.h"
#include "mx/formats/array_file.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/vectorize.h"
#include "mx/operator/image/color.h"

namespace mx::io {
namespace {

template <int channels>
void split_channels(const uint8_t* __restrict pixels, int64_t width, uint8_t* __restrict planes) {
#pragma omp simd
  for (int64_t x = 0; x < width; ++x) {
#pragma GCC unroll 4
    for (int channel = 0; channel < channels; ++channel)
      planes[(channel * width) + x] = pixels[(x * channels) + channel];
  }
}

void split_channels(const uint8_t* pixels, int64_t width, int64_t channels, uint8_t* planes) {
  if (channels == 3) return split_channels<3>(pixels, width, planes);
  channels == 4 ? split_channels<4>(pixels, width, planes) : split_channels<1>(pixels, width, planes);
}

struct Scaling {
  float factor;
  float shift;
  bool is_mirrored;
};

template <class Mean>
void scale_row(const uint8_t* row, Mean mean_at, Scaling scaling, int64_t width, float* out) {
  const auto value = [&](int64_t x) { return ((row[x] - mean_at(x)) * scaling.factor) + scaling.shift; };
  if (scaling.is_mirrored) {
    for (int64_t x = 0; x < width; ++x) out[width - 1 - x] = value(x);
  } else {
    for (int64_t x = 0; x < width; ++x) out[x] = value(x);
  }
}

}  // namespace

void Normalization::fields(Fields& f, bool is_listed) {
  f("mean_img", mean_path,
    "An array file with a mean image to subtract. It is computed and saved if it is missing.")
      .listed_if(is_listed);
  constexpr std::array mean_names = {"mean_r", "mean_g", "mean_b", "mean_a"};
  constexpr std::array deviation_names = {"std_r", "std_g", "std_b", "std_a"};
  for (int channel = 0; channel < 4; ++channel)
    f(mean_names[channel], means[channel], "What to subtract from this channel.").listed_if(is_listed);
  for (int channel = 0; channel < 4; ++channel)
    f(deviation_names[channel], deviations[channel], "What to divide this channel by.").listed_if(is_listed);
  f("scale", scale, "What to multiply the result by.").listed_if(is_listed);
}

void Normalization::open(const TensorType& type, Images images) {
  const bool has_means = means != Normalization().means;
  require(std::ranges::all_of(deviations, [](float value) { return value > 0; }),
          "std_r, std_g, std_b and std_a must be positive");
  require(is_floating(type.dtype) || (scale == 1 && deviations == Normalization().deviations),
          "scale and std_r to std_a need a floating dtype, not ", type.dtype);
  require(type.dtype != DType::boolean, "dtype cannot be bool");
  require(type.dtype != DType::uint8 || (!has_means && mean_path.empty()),
          "a mean cannot be subtracted in uint8");
  if (mean_path.empty()) return;
  require(!has_means, "give either mean_img or mean_r to mean_a, not both");
  if (!std::filesystem::exists(local_path(mean_path))) save_mean_image(type.shape, images);
  const std::vector<NDArray> arrays = load_array_list(mean_path).arrays;
  require(arrays.size() == 1, mean_path, " must hold one array, not ", arrays.size());
  require(arrays[0].shape() == type.shape, mean_path, " has shape ", arrays[0].shape(),
          ", but data_shape is ", type.shape);
  mean_image_.resize(type.shape.elements());
  arrays[0].read([&](const View& view) { copy(view, view_of(mean_image_.data(), view.shape)); });
}

void Normalization::save_mean_image(const Shape& shape, Images images) const {
  std::vector<double> sums(shape.elements());
  std::vector<float> values(sums.size());
  double count = 0;
  images([&](const Image& image) {
    Normalization().write(image, {}, view_of(values.data(), shape));
    std::ranges::transform(sums, values, sums.begin(), std::plus<>());
    ++count;
  });
  require(count > 0, "there are no images to make ", mean_path, " from");
  const NDArray mean({shape, DType::float32});
  std::ranges::transform(sums, mean.view().as<float>(),
                         [&](double sum) { return static_cast<float>(sum / count); });
  save_array_list(mean_path, {{mean}, {"mean_img"}});
}

void Normalization::write_floats(const Image& image, const Variation& variation, float* target) const {
  std::vector<uint8_t> planes(image.row_length());
  // One call for all rows: passing a loop to it waits for the stores before, which miss the cache.
  vectorized([&, width = image.size.width, height = image.size.height] {
    for (int64_t y = 0; y < height; ++y) {
      split_channels(image.row(y), width, image.channels, planes.data());
      for (int64_t channel = 0; channel < image.channels; ++channel) {
        const int64_t offset = ((channel * height) + y) * width;
        const uint8_t* row = &planes[channel * width];
        const float gain = scale / deviations[channel];
        const Scaling scaling{variation.contrast * gain, variation.illumination * gain,
                              variation.is_mirrored};
        if (mean_image_.empty()) {
          scale_row(row, [mean = means[channel]](int64_t) { return mean; }, scaling, width, target + offset);
        } else {
          scale_row(
              row, [mean = &mean_image_[offset]](int64_t x) { return mean[x]; }, scaling, width,
              target + offset);
        }
      }
    }
  });
}

void Normalization::write(const Image& image, const Variation& variation, const View& target) const {
  if (target.dtype == DType::float32) return write_floats(image, variation, target.as<float>());
  const Scratch<float> staged(target.elements());
  write_floats(image, variation, staged.data());
  if (!is_floating(target.dtype) && target.dtype != DType::uint8) {
    // Halves go down, which is the same as rounding the mean.
    vectorized([values = staged.data(), count = staged.size(), range = saturation_range(target.dtype)] {
      for (int64_t at = 0; at < count; ++at)
        values[at] = std::min(std::max(std::ceil(values[at] - 0.5F), range.first), range.second);
    });
  }
  convert_elements(staged.data(), DType::float32, target.data, target.dtype, staged.size());
}

}  // namespace mx::io
