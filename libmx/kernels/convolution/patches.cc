#include <vector>

#include "methods.h"
#include "mx/kernels/gemm.h"
#include "mx/kernels/strided.h"
#include "mx/resource/scratch.h"

namespace mx {
namespace {

/// For one group, and a band of output pixels at a time, a convolution is the
/// product of a matrix of patches with the weights.
template <class T>
class PatchProducts {
 public:
  explicit PatchProducts(const ConvolutionGeometry& geometry)
      : group_filters(geometry.filters / geometry.groups),
        patch_length(checked_product(geometry.window.taps(), geometry.channels / geometry.groups)),
        geometry_(geometry),
        group_channels_(geometry.channels / geometry.groups),
        weights_(checked_product(geometry.filters, patch_length)) {}

  struct Band {
    ChannelRange channels;
    int64_t begin;
    int64_t end;
    int64_t output_offset;
    T* patches;
    T* weights;  ///< The group's filters, in the order of a patch.
  };

  template <class Visitor>
  void for_each_band(const Visitor& visit) const {
    constexpr int64_t band_elements = 1 << 19;
    const int64_t pixels = geometry_.window.output_pixels();
    const int64_t rows =
        std::min(pixels, std::max<int64_t>(64, band_elements / std::max<int64_t>(1, patch_length)));
    const Scratch<T> patches(checked_product(rows, patch_length));
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      for (int64_t begin = 0; begin < pixels; begin += rows) {
        visit(Band{{group * group_channels_, group_channels_, geometry_.channels},
                   begin,
                   std::min(pixels, begin + rows),
                   (begin * geometry_.filters) + (group * group_filters),
                   patches.data(),
                   weights_.data() + (group * group_filters * patch_length)});
      }
    }
  }

  void load_weights(const T* weight) const { copy_strided(in_patch_order(weight), own_weights()); }
  std::span<T> weights() const { return weights_; }
  void store_weights(T* weight) const { copy_strided(own_weights(), in_patch_order(weight)); }

  const int64_t group_filters;
  const int64_t patch_length;

 private:
  View own_weights() const {
    return weights_.view({geometry_.filters, geometry_.window.taps(), group_channels_});
  }
  Strided in_patch_order(const T* weight) const {
    return Strided(view_of(weight, {geometry_.filters, group_channels_, geometry_.window.taps()}))
        .permuted({0, 2, 1});
  }

  const ConvolutionGeometry& geometry_;
  int64_t group_channels_;
  Scratch<T> weights_;
};

template <class T>
void start_with_bias(const T* bias, const Shape& rows, T* result) {
  const T zero = 0;
  const View row = bias == nullptr ? view_of(&zero) : view_of(bias, {rows[1]});
  copy_strided(Strided(row).broadcast_to(rows), view_of(result, rows));
}

}  // namespace

template <class T>
void patches::convolve(const ConvolutionGeometry& geometry, const T* data, const T* weight, const T* bias,
                       T* output) {
  start_with_bias(bias, {geometry.window.output_pixels(), geometry.filters}, output);
  const PatchProducts<T> products(geometry);
  const int64_t length = products.patch_length;
  products.load_weights(weight);
  products.for_each_band([&](const auto& band) {
    gather_patches(geometry.window, band.channels, data, band.begin, band.end, band.patches);
    gemm<T>({band.end - band.begin, products.group_filters, length}, {band.patches, length},
            {band.weights, length, true}, output + band.output_offset, geometry.filters, 1, 1);
  });
}

template <class T>
void patches::convolve_to_data(const ConvolutionGeometry& geometry, const T* output, const T* weight,
                               const T* bias, T* data) {
  start_with_bias(bias, {geometry.window.input_pixels(), geometry.channels}, data);
  const PatchProducts<T> products(geometry);
  const int64_t length = products.patch_length;
  products.load_weights(weight);
  products.for_each_band([&](const auto& band) {
    gemm<T>({band.end - band.begin, length, products.group_filters},
            {output + band.output_offset, geometry.filters}, {band.weights, length}, band.patches, length);
    scatter_patches<T>(geometry.window, band.channels, band.patches, band.begin, band.end, data);
  });
}

template <class T>
void patches::convolve_to_weight(const ConvolutionGeometry& geometry, const T* data, const T* output,
                                 T* weight) {
  const PatchProducts<T> products(geometry);
  const int64_t length = products.patch_length;
  const std::span<T> weights = products.weights();
  std::vector<double> totals(weights.size());
  products.for_each_band([&](const auto& band) {
    gather_patches(geometry.window, band.channels, data, band.begin, band.end, band.patches);
    gemm<T>({products.group_filters, length, band.end - band.begin},
            {output + band.output_offset, geometry.filters, true}, {band.patches, length}, band.weights,
            length);
    double* const total = totals.data() + (band.weights - weights.data());
    for (int64_t index = 0; index < products.group_filters * length; ++index)
      total[index] += band.weights[index];
  });
  std::ranges::copy(totals, weights.begin());
  products.store_weights(weight);
}

template void patches::convolve(const ConvolutionGeometry&, const float*, const float*, const float*, float*);
template void patches::convolve(const ConvolutionGeometry&, const double*, const double*, const double*,
                                double*);
template void patches::convolve_to_data(const ConvolutionGeometry&, const float*, const float*, const float*,
                                        float*);
template void patches::convolve_to_data(const ConvolutionGeometry&, const double*, const double*,
                                        const double*, double*);
template void patches::convolve_to_weight(const ConvolutionGeometry&, const float*, const float*, float*);
template void patches::convolve_to_weight(const ConvolutionGeometry&, const double*, const double*, double*);

}  // namespace mx
