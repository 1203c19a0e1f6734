#include "methods.h"
#include "mx/common/parallel.h"
#include "regions.h"
#include "weight_sums.h"

namespace mx {
namespace {

constexpr int64_t longest_band = 256;

/// There are no weights worth keeping in the cache, so images are finished one by one.
class Images {
 public:
  explicit Images(const PreparedConvolution& convolution)
      : tables_(*convolution.tables), source_stride_(convolution.source_stride) {
    const SlidingWindow& window = convolution.geometry.window;
    source_pixels_ =
        (convolution.is_transposed ? window.output_pixels() : window.input_pixels()) / window.batch;
    target_pixels_ = tables_.regions.pixels();
    pixels = window.batch * target_pixels_;
  }

  /// Calls `visit(product, first target pixel of the image)` for bands that cover the target's pixels
  /// [begin, end). Going by the target keeps a thread to its own rows of the source.
  template <class Visitor>
  void for_each_band(const float* source, int64_t begin, int64_t end, int64_t band,
                     const Visitor& visit) const {
    const std::vector<Region>& regions = tables_.regions.all();
    std::array<Row, longest_band> rows;
    for (int64_t image = begin / target_pixels_; image * target_pixels_ < end; ++image) {
      const int64_t start = image * target_pixels_;
      for (size_t index = 0; index < regions.size(); ++index) {
        const Region& region = regions[index];
        const int64_t last = region.count_before(end - start);
        for (int64_t first = region.count_before(begin - start); first < last; first += band) {
          const int64_t size = std::min(band, last - first);
          region.list_rows(first, size, source_stride_, rows.data());
          const Product product{.left = source + (image * source_pixels_ * source_stride_),
                                .rows = rows.data(),
                                .row_count = size,
                                .terms = tables_.of_last_chunk[index].view()};
          visit(product, start);
        }
      }
    }
  }

  int64_t pixels;

 private:
  const TermTables& tables_;
  int64_t source_stride_;
  int64_t source_pixels_;
  int64_t target_pixels_;
};

}  // namespace

void depthwise::run_by_column(ProductKernel kernel, const PreparedConvolution& convolution,
                              const float* source, const float* packed, const Destination& to) {
  const Images images(convolution);
  const int64_t channels = convolution.geometry.channels;
  const int64_t terms = convolution.geometry.window.taps() * channels / convolution.geometry.groups;
  parallel_for(images.pixels, channels * ceil_div(terms, 4), [&](int64_t begin, int64_t end) {
    images.for_each_band(source, begin, end, longest_band, [&](Product product, int64_t image_start) {
      product.right = packed;
      product.columns = channels;
      product.to = to.from(image_start, 0);
      kernel(product);
    });
  });
}

void depthwise::run(const PreparedConvolution& convolution, const float* source, const float* packed,
                    const Destination& to) {
  if (!try_strips(convolution, source, packed, to))
    run_by_column(vector_kernels().multiply_by_column, convolution, source, packed, to);
}

std::optional<PreparedConvolution> PreparedConvolution::for_maxima(const SlidingWindow& window,
                                                                   int64_t channels) {
  const PackedConvolution convolution{
      {window, channels, channels, channels}, false, ConvolutionMethod::depthwise};
  if (!convolution.is_possible()) return std::nullopt;
  return PreparedConvolution(convolution, channels);
}

void PreparedConvolution::take_maxima(const float* images, float* maxima) const {
  depthwise::run_by_column(vector_kernels().maximum_by_column, *this, images, nullptr,
                           {maxima, geometry.channels});
}

void depthwise::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data,
                                   const float* output, float* weight) {
  const PreparedConvolution convolution({geometry, false, ConvolutionMethod::depthwise}, geometry.channels);
  const Images images(convolution);
  const int threads = threads_for(static_cast<double>(images.pixels * geometry.channels));
  // A band is read once for every few taps, so it should stay in the first-level cache.
  const int64_t band = std::clamp<int64_t>(2048 / geometry.channels, 16, longest_band);
  sum_weight_gradient(WeightLayout(convolution), images.pixels, threads, weight,
                      [&](int64_t /*group*/, int64_t /*panel*/, int64_t begin, int64_t end, float* sums) {
                        images.for_each_band(
                            data, begin, end, band, [&](Product product, int64_t image_start) {
                              product.right = output + (image_start * geometry.channels);
                              product.columns = geometry.channels;
                              vector_kernels().sum_by_column(product, geometry.channels, sums);
                            });
                      });
}

}  // namespace mx
