#include <utility>

#include "mx/common/parallel.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/convolution.h"
#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"
#include "pooling_slabs.h"
#include "slabs.h"
#include "window_settings.h"

namespace mx {
namespace {

/// Pooling of channels-last images. Inner loops run along the channels.
struct Pool : ExactWindow {
  /// Calls `visit(pixel, channels)` for every output pixel, side by side.
  template <class T, class Visitor>
  static void for_each_output(const SlidingWindow& part, int64_t channels, const Visitor& visit) {
    parallel_for(part.output_pixels(), part.taps() * channels, [&](int64_t begin, int64_t end) {
      vectorized_for<T>([=] {
        for (int64_t pixel = begin; pixel < end; ++pixel) visit(pixel, channels);
      });
    });
  }

  /// The same for adjoints, which add into `images`. Windows overlap, so threads take whole images.
  template <class T, class Visitor>
  void for_each_output_into(T* images, int64_t count, int64_t channels, const Visitor& visit) const {
    const int64_t image_elements = Shape(image).elements() * channels;
    const int64_t pixels = Shape(positions).elements();
    parallel_each(count, image_elements, [&](int64_t index) {
      std::fill_n(images + (index * image_elements), image_elements, T{0});
      vectorized_for<T>([=] {
        for (int64_t pixel = index * pixels; pixel < (index + 1) * pixels; ++pixel) visit(pixel, channels);
      });
    });
  }

  /// Runs `op.pool<T>(slab)` over the whole call.
  template <class Op>
  static void run_in_slabs(const Op& op, const KernelCall& call) {
    for_each_pooling_slab(op.window, call.in[0], call.out[0], [&](const PoolingSlab& slab) {
      slab.images.dtype == DType::float32 ? op.template pool<float>(slab) : op.template pool<double>(slab);
    });
  }

  /// Runs `op.route<T>(slab, images, channels)` on a few whole images at a time.
  template <class Op>
  static void run_on_images(const Op& op, const KernelCall& call) {
    const Shape& shape = call.out[0].shape;
    const int64_t largest =
        std::max(shape.product(1, shape.rank()), call.in[0].shape.product(1, shape.rank()));
    for_each_slab(call, {{op.batch, largest}, 1}, {}, [&]<class T>(const KernelCall& slab, AxisSplit images) {
      op.template route<T>(slab, images.outer, shape.back());
    });
  }

  /// An adjoint adds one term to a pixel for each window that holds it. Very many call for float64.
  Value for_adjoint(const Value& operand) const {
    double windows = 1;
    for (const WindowAxis& axis : window.axes)
      windows *= std::min(axis.output, ceil_div(axis.kernel, axis.stride));
    return windows > 4 * most_float_terms ? cast(operand, DType::float64) : operand;
  }

  /// Input `input` is a batch of images or of pooled ones. Returns its channels.
  int64_t expect_images(Inference& io, int input, bool is_pooled) const {
    io.expect_input(input, is_pooled ? output_shape(unknown_size) : input_shape(unknown_size));
    return io.shape(input).back();
  }
};

struct SumPool : Pool {
  enum class Divisor : uint8_t { one, padded_window, inside_window };
  Divisor divisor = Divisor::one;

  void fields(Fields& f) {
    Pool::fields(f);
    f.choice("divisor", divisor, {"one", "padded_window", "inside_window"}, "What each sum is divided by.");
  }

  // What sticks out beyond the padding, as with the convention "full", never counts.
  int64_t divisor_of(int64_t pixel) const {
    if (divisor == Divisor::one) return 1;
    const std::array<int64_t, 4> place = window.locate(pixel);
    int64_t count = 1;
    for (int index = 0; index < 3; ++index) {
      const WindowAxis& axis = window.axes[index];
      const int64_t margin = divisor == Divisor::padded_window ? axis.pad : 0;
      const int64_t first = axis.first_input(place[index + 1]);
      count *=
          std::max<int64_t>(0, std::min(first + axis.kernel, axis.input + margin) - std::max(first, -margin));
    }
    return std::max<int64_t>(count, 1);
  }
};

struct SumWindows : SumPool {
  void infer(Inference& io) const { io.set_output(0, output_shape(expect_images(io, 0, false))); }

  void run(const KernelCall& call) const { run_in_slabs(*this, call); }

  template <class T>
  void pool(const PoolingSlab& slab) const {
    for_each_output<T>(
        slab.window, slab.channels,
        [this, &slab, images = slab.images.as<T>(), pooled = slab.pooled.as<T>()](int64_t pixel,
                                                                                  int64_t channels) {
          T* sum = pooled + (pixel * channels);
          add_rows(sum, channels, window.taps(), [&](const auto& add) {
            slab.window.for_each_tap(
                pixel, [&](int64_t /*tap*/, int64_t source) { add(images + (source * channels), 1); });
          });
          // Integers come as doubles, and would be cut to one less after a product with a rounded weight.
          const auto count = static_cast<T>(divisor_of(slab.first_pixel + pixel));
          const T weight = 1 / count;
          for (int64_t channel = 0; channel < channels; ++channel)
            sum[channel] = std::is_same_v<T, float> ? sum[channel] * weight : sum[channel] / count;
        });
  }

  // The divisor counts on equal padding at both ends, which a band does not have.
  std::optional<SlidingWindow> window_for_bands() const {
    return divisor == Divisor::padded_window && window.axes[1].pad > 0 ? std::nullopt : std::optional(window);
  }

  Value gradient(const Grad& g) const {
    return call("_backward_sum_pool", {for_adjoint(g.dy)}, g.attributes);
  }
};

struct SpreadOverWindows : SumPool {
  void infer(Inference& io) const { io.set_output(0, input_shape(expect_images(io, 0, true))); }

  void run(const KernelCall& call) const { run_on_images(*this, call); }

  template <class T>
  void route(const KernelCall& call, int64_t count, int64_t width) const {
    T* images = call.output<T>(0);
    for_each_output_into(
        images, count, width, [this, images, pooled = call.input<T>(0)](int64_t pixel, int64_t channels) {
          const T weight = 1 / static_cast<T>(divisor_of(pixel));
          window.for_each_tap(pixel, [=](int64_t /*tap*/, int64_t target) {
#pragma omp simd
            for (int64_t channel = 0; channel < channels; ++channel)
              images[(target * channels) + channel] += weight * pooled[(pixel * channels) + channel];
          });
        });
  }

  Value gradient(const Grad& g) const { return call("_internal_sum_pool", {g.dy}, g.attributes); }
};

struct MaxOfWindows : Pool {
  void infer(Inference& io) const { io.set_output(0, output_shape(expect_images(io, 0, false))); }

  void run(const KernelCall& call) const { run_in_slabs(*this, call); }

  // A window that lies wholly outside the image gives the lowest finite float.
  template <class T>
  void pool(const PoolingSlab& slab) const {
    const T* images = slab.images.as<T>();
    T* pooled = slab.pooled.as<T>();
    if constexpr (std::is_same_v<T, float>) {
      const bool starts_inside = slab.window.axes[3 - window.rank].pad >= 0;
      if (starts_inside && try_max_pool(slab.window, slab.channels, images, pooled)) return;
    }
    for_each_output<T>(slab.window, slab.channels, [=, &slab](int64_t pixel, int64_t channels) {
      T* best = pooled + (pixel * channels);
      bool is_first = true;
      slab.window.for_each_tap(pixel, [=, &is_first](int64_t /*tap*/, int64_t source) {
        const T* values = images + (source * channels);
        const T* so_far = std::exchange(is_first, false) ? values : best;
#pragma omp simd
        for (int64_t channel = 0; channel < channels; ++channel)
          best[channel] = math::maximum(so_far[channel], values[channel]);
      });
      if (is_first) std::fill_n(best, channels, std::numeric_limits<float>::lowest());
    });
  }

  std::optional<SlidingWindow> window_for_bands() const { return window; }

  Value gradient(const Grad& g) const {
    return call("_backward_max_pool", {for_adjoint(g.dy), for_adjoint(g.x), for_adjoint(g.y)}, g.attributes);
  }
};

/// Moves values between each window and the place of its first maximum, in one direction or the other.
struct RouteByMaximum : Pool {
  bool to_images = true;

  void infer(Inference& io) const {
    const int64_t channels = expect_images(io, 1, false);
    io.expect_input(0, to_images ? output_shape(channels) : input_shape(channels));
    io.expect_input(2, output_shape(channels));
    io.set_output(0, to_images ? input_shape(channels) : output_shape(channels));
  }

  /// Calls `move(image_index, pooled_index, is_chosen)` for every element of a window.
  template <class T, class Move>
  void for_each_element(const T* images, const T* maxima, int64_t pixel, int64_t channels,
                        const Move& move) const {
    constexpr int64_t block = 128;
    for (int64_t first = 0; first < channels; first += block) {
      // Once a maximum is found it turns into NaN, which no later element equals.
      std::array<T, block> sought;
      const int64_t count = std::min(block, channels - first);
      const int64_t pooled_start = (pixel * channels) + first;
      std::copy_n(maxima + pooled_start, count, sought.begin());
      window.for_each_tap(pixel, [&](int64_t /*tap*/, int64_t source) {
        const int64_t image_start = (source * channels) + first;
#pragma omp simd
        for (int64_t index = 0; index < count; ++index) {
          const bool is_chosen = images[image_start + index] == sought[index];
          sought[index] += is_chosen ? std::numeric_limits<T>::quiet_NaN() : 0;  // not a masked store
          move(image_start + index, pooled_start + index, is_chosen);
        }
      });
    }
  }

  void run(const KernelCall& call) const { run_on_images(*this, call); }

  template <class T>
  void route(const KernelCall& call, int64_t count, int64_t width) const {
    const T* from = call.input<T>(0);
    const T* images = call.input<T>(1);
    const T* maxima = call.input<T>(2);
    T* to = call.output<T>(0);
    if (to_images) {
      return for_each_output_into(to, count, width, [=, this](int64_t pixel, int64_t channels) {
        for_each_element(images, maxima, pixel, channels,
                         [=](int64_t in_image, int64_t in_pooled, bool is_chosen) {
                           const T value = from[in_pooled];
                           to[in_image] += is_chosen ? value : 0;
                         });
      });
    }
    SlidingWindow part = window;
    part.batch = count;
    for_each_output<double>(part, width, [=, this](int64_t pixel, int64_t channels) {
      std::fill_n(to + (pixel * channels), channels, T{0});
      for_each_element(images, maxima, pixel, channels,
                       [=](int64_t in_image, int64_t in_pooled, bool is_chosen) {
                         if (is_chosen) to[in_pooled] = from[in_image];
                       });
    });
  }

  Value gradient(const Grad& g) const {
    return call(to_images ? "_internal_take_at_maxima" : "_backward_max_pool", {g.dy, g.in[1], g.in[2]},
                g.attributes);
  }
};

void declare_pooling_kernels() {
  declare<SumWindows>("_internal_sum_pool", "Sums or averages of windows.");
  declare<SpreadOverWindows>("_backward_sum_pool", "The adjoint of those sums or averages.");
  declare<MaxOfWindows>("_internal_max_pool", "Maxima of windows.");
  declare<RouteByMaximum>("_backward_max_pool", "Adds each value where its window has its maximum.")
      .inputs({"values", "data", "maxima"});
  declare("_internal_take_at_maxima", "Takes a value from where each window has its maximum.",
          RouteByMaximum{{}, false})
      .inputs({"values", "data", "maxima"});
}

const Family family(declare_pooling_kernels);

}  // namespace
}  // namespace mx
