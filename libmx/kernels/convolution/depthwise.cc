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
  Images(PackedConvolution convolution, int64_t source_stride) : source_stride_(source_stride) {
    SlidingWindow& window = convolution.geometry.window;
    const int64_t batch = std::exchange(window.batch, 1);
    tables_ = TermTables::of(convolution, source_stride);
    source_pixels_ = convolution.is_transposed ? window.output_pixels() : window.input_pixels();
    target_pixels_ = tables_->regions.pixels();
    pixels = batch * target_pixels_;
  }

  /// Calls `visit(product, first target pixel of the image)` for bands that cover the target's pixels
  /// [begin, end). Going by the target keeps a thread to its own rows of the source.
  template <class Visitor>
  void for_each_band(const float* source, int64_t begin, int64_t end, int64_t band,
                     const Visitor& visit) const {
    const std::vector<Region>& regions = tables_->regions.all();
    std::array<Row, longest_band> rows;
    for (int64_t image = begin / target_pixels_; image * target_pixels_ < end; ++image) {
      const int64_t start = image * target_pixels_;
      for (size_t index = 0; index < regions.size(); ++index) {
        const Region& region = regions[index];
        const std::vector<Term>& terms = tables_->of_last_chunk[index];
        const int64_t last = region.count_before(end - start);
        for (int64_t first = region.count_before(begin - start); first < last; first += band) {
          const int64_t size = std::min(band, last - first);
          region.list_rows(first, size, source_stride_, rows.data());
          const Product product{.left = source + (image * source_pixels_ * source_stride_),
                                .rows = rows.data(),
                                .row_count = size,
                                .terms = terms.data(),
                                .term_count = std::ssize(terms)};
          visit(product, start);
        }
      }
    }
  }

  int64_t pixels;

 private:
  std::shared_ptr<const TermTables> tables_;
  int64_t source_stride_;
  int64_t source_pixels_;
  int64_t target_pixels_;
};

void run_by_column(void (*kernel)(const Product&), const PackedConvolution& convolution, const float* source,
                   int64_t source_stride, const float* packed, const Destination& to) {
  const Images images(convolution, source_stride);
  const int64_t channels = convolution.geometry.channels;
  parallel_for(images.pixels, channels * ceil_div(convolution.geometry.window.taps(), 4),
               [&](int64_t begin, int64_t end) {
                 images.for_each_band(source, begin, end, longest_band,
                                      [&](Product product, int64_t image_start) {
                                        product.right = packed;
                                        product.columns = channels;
                                        product.to = to.from(image_start, 0);
                                        kernel(product);
                                      });
               });
}

}  // namespace

void depthwise::run(const PackedConvolution& convolution, const float* source, int64_t source_stride,
                    const float* packed, const Destination& to) {
  run_by_column(vector_kernels().multiply_by_column, convolution, source, source_stride, packed, to);
}

bool try_max_pool(const SlidingWindow& window, int64_t channels, const float* images, float* maxima) {
  const PackedConvolution convolution{
      {window, channels, channels, channels}, false, ConvolutionMethod::depthwise};
  if (!convolution.is_possible()) return false;
  run_by_column(vector_kernels().maximum_by_column, convolution, images, channels, nullptr,
                {maxima, channels});
  return true;
}

void depthwise::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data,
                                   const float* output, float* weight) {
  const PackedConvolution convolution{geometry, false, ConvolutionMethod::depthwise};
  const Images images(convolution, geometry.channels);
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
