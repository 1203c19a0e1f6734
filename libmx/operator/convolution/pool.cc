#include "pool.h"

#include <utility>

#include "convolve.h"
#include "mx/common/parallel.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/convolution.h"
#include "mx/kernels/integer.h"
#include "mx/kernels/math.h"
#include "mx/kernels/vectorize.h"
#include "pooling_slabs.h"
#include "slabs.h"

namespace mx {
namespace {

/// Calls `visit(pixel, channels)` for every output pixel, side by side. Inner loops run along the channels.
template <class T, class Visitor>
void for_each_output(const SlidingWindow& window, int64_t channels, const Visitor& visit) {
  parallel_for(window.output_pixels(), window.taps() * channels, [&](int64_t begin, int64_t end) {
    vectorized_for<T>([=] {
      for (int64_t pixel = begin; pixel < end; ++pixel) visit(pixel, channels);
    });
  });
}

/// The same for adjoints, which add into `images`. Windows overlap, so threads take whole images. If those
/// are too few, they take stripes along the first axis: the even ones, which share no pixel, and then the odd
/// ones.
template <class T, class Visitor>
void for_each_output_into(T* images, const SlidingWindow& window, int64_t channels, const Visitor& visit) {
  if (window.batch == 0) return;
  const int64_t image_elements = window.input_pixels() / window.batch * channels;
  const int64_t pixels = window.output_pixels() / window.batch;
  const auto visit_between = [&](int64_t begin, int64_t end) {
    vectorized_for<T>([=] {
      for (int64_t pixel = begin; pixel < end; ++pixel) visit(pixel, channels);
    });
  };
  const WindowAxis& axis = window.axes[3 - window.rank];
  const int threads = threads_for(static_cast<double>(image_elements) * static_cast<double>(window.batch));
  const int64_t pairs =
      std::min(ceil_div(threads, window.batch), axis.output / ceil_div(axis.extent(), axis.stride) / 2);
  if (pairs <= 1) {
    return parallel_each(window.batch, image_elements, [&](int64_t index) {
      std::fill_n(images + (index * image_elements), image_elements, T{0});
      visit_between(index * pixels, (index + 1) * pixels);
    });
  }
  fill(view_of(images, {window.batch, image_elements}), 0);
  const auto start_of = [&](int64_t stripe) {
    return stripe * axis.output / (2 * pairs) * (pixels / axis.output);
  };
  for (const int parity : {0, 1}) {
    parallel_tasks(window.batch * pairs, threads, [&](int64_t pair, int /*member*/) {
      visit_between(start_of((2 * pair) + parity), start_of((2 * pair) + parity + 1));
    });
  }
}

/// Runs `op.pool<T>(window, slab)` over the whole call.
template <class Op>
PreparedKernel pool_in_slabs(const Op& op, const SlidingWindow& window) {
  return [&op, window](const KernelCall& call) {
    for_each_pooling_slab(window, call.in[0], call.out[0], [&](const PoolingSlab& slab) {
      slab.images.dtype == DType::float32 ? op.template pool<float>(window, slab)
                                          : op.template pool<double>(window, slab);
    });
  };
}

/// Runs `op.route<T>(slab, window, channels)` on a few whole images at a time.
template <class Op>
void route_in_slabs(const Op& op, const SlidingWindow& window, const KernelCall& call) {
  const Shape& shape = call.out[0].shape;
  const int64_t largest = std::max(shape.product(1, shape.rank()), call.in[0].shape.product(1, shape.rank()));
  for_each_slab(call, {{window.batch, largest}, 1}, {},
                [&]<class T>(const KernelCall& slab, AxisSplit images) {
                  SlidingWindow part = window;
                  part.batch = images.outer;
                  op.template route<T>(slab, part, shape.back());
                });
}

/// An adjoint adds one term to a pixel for each window that holds it. Very many call for float64.
Value for_adjoint(const SlidingWindow& window, const Value& operand) {
  double windows = 1;
  for (const WindowAxis& axis : window.axes)
    windows *= std::min(axis.output, ceil_div(axis.kernel, axis.stride));
  return windows > 4 * most_float_terms ? cast(operand, DType::float64) : operand;
}

struct SumPool : PaddedWindow {
  PoolDivisor divisor = PoolDivisor::one;

  void fields(Fields& f) {
    PaddedWindow::fields(f);
    f.choice("divisor", divisor, {"one", "padded_window", "inside_window"}, "What each sum is divided by.");
  }

  // What sticks out beyond the padding, as with the convention "full", never counts.
  int64_t divisor_of(const SlidingWindow& window, int64_t pixel) const {
    if (divisor == PoolDivisor::one) return 1;
    const std::array<int64_t, 4> place = window.locate(pixel);
    int64_t count = 1;
    for (int index = 0; index < 3; ++index) {
      const WindowAxis& axis = window.axes[index];
      const int64_t margin = divisor == PoolDivisor::padded_window ? axis.pad : 0;
      const int64_t first = axis.first_input(place[index + 1]);
      count *=
          std::max<int64_t>(0, std::min(first + axis.kernel, axis.input + margin) - std::max(first, -margin));
    }
    return std::max<int64_t>(count, 1);
  }
};

struct SumWindows : SumPool {
  void infer(Inference& io) const {
    const Shape& images = images_at(io, 0);
    io.set_output(0, results_of(over(images), images.back()));
  }

  PreparedKernel prepare(Types inputs) const { return pool_in_slabs(*this, over(inputs[0].shape)); }

  static constexpr int64_t run_capacity = 1024;

  /// How many pixels from `pixel` on to sum as one row. Few channels do not fill a vector, but neighbouring
  /// windows that are not cut off at a side do, even with the windows that the stride skips.
  static int64_t run_at(const PoolingSlab& slab, int64_t pixel) {
    const WindowAxis& axis = slab.window.axes[2];
    if (slab.channels >= 16 || slab.channels == 0 || axis.stride * slab.channels > 32) return 1;
    const int64_t x = pixel % axis.output;
    const int64_t room = axis.input - axis.extent() - axis.first_input(x);
    if (axis.first_input(x) < 0 || room < 0) return 1;
    return std::min(
        {(room / axis.stride) + 1, axis.output - x, run_capacity / (axis.stride * slab.channels)});
  }

  template <class T>
  void pool_run(const SlidingWindow& window, const PoolingSlab& slab, int64_t pixel, int64_t run) const {
    const int64_t channels = slab.channels;
    const int64_t step = slab.window.axes[2].stride * channels;
    const T* images = slab.images.as<T>();
    T* pooled = slab.pooled.as<T>() + (pixel * channels);
    std::array<T, run_capacity> room;
    T* sums = run == 1 || step == channels ? pooled : room.data();
    add_rows(sums, ((run - 1) * step) + channels, window.taps(), [&](const auto& add) {
      slab.window.for_each_tap(
          pixel, [&](int64_t /*tap*/, int64_t source) { add(images + (source * channels), 1); });
    });
    for (int64_t channel = 0; channel < channels && sums != pooled; ++channel) {
      for (int64_t at = 0; at < run; ++at) pooled[(at * channels) + channel] = sums[(at * step) + channel];
    }
    // Integers come as doubles, and would be cut to one less after a product with a rounded weight.
    const auto count = static_cast<T>(divisor_of(window, slab.first_pixel + pixel));
    const T weight = 1 / count;
    for (int64_t at = 0; at < run * channels; ++at)
      pooled[at] = std::is_same_v<T, float> ? pooled[at] * weight : pooled[at] / count;
  }

  template <class T>
  void pool(const SlidingWindow& window, const PoolingSlab& slab) const {
    parallel_for(slab.window.output_pixels(), window.taps() * slab.channels, [&](int64_t begin, int64_t end) {
      vectorized_for<T>([this, &window, &slab, begin, end] {
        for (int64_t pixel = begin, run = 0; pixel < end; pixel += run) {
          run = std::min(run_at(slab, pixel), end - pixel);
          pool_run<T>(window, slab, pixel, run);
        }
      });
    });
  }

  // The divisor counts on equal padding at both ends, which a band does not have.
  std::optional<SlidingKernel> sliding(Types inputs) const {
    const SlidingWindow window = over(inputs[0].shape);
    if (divisor == PoolDivisor::padded_window && window.axes[1].pad > 0) return std::nullopt;
    return SlidingKernel{window, [this](const SlidingWindow& band) { return pool_in_slabs(*this, band); }};
  }

  Value gradient(const Grad& g) const;
};

struct SpreadOverWindows : SumPool {
  void infer(Inference& io) const {
    const Shape& results = images_at(io, 0);
    io.set_output(0, images_under(giving(results), results.back()));
  }

  void run(const KernelCall& call) const { route_in_slabs(*this, giving(call.in[0].shape), call); }

  template <class T>
  void route(const KernelCall& call, const SlidingWindow& window, int64_t width) const {
    T* images = call.output<T>(0);
    for_each_output_into(images, window, width,
                         [this, &window, images, pooled = call.input<T>(0)](int64_t pixel, int64_t channels) {
                           const T weight = 1 / static_cast<T>(divisor_of(window, pixel));
                           window.for_each_tap(pixel, [=](int64_t /*tap*/, int64_t target) {
#pragma omp simd
                             for (int64_t channel = 0; channel < channels; ++channel)
                               images[(target * channels) + channel] +=
                                   weight * pooled[(pixel * channels) + channel];
                           });
                         });
  }

  Value gradient(const Grad& g) const { return sum_pool(*this, divisor, g.dy); }
};

Value SumWindows::gradient(const Grad& g) const {
  SpreadOverWindows adjoint{*this};
  adjoint.fit_to(g.x.shape());
  return call(adjoint, {for_adjoint(over(g.x.shape()), g.dy)});
}

// No window may be empty, and the kernel lists the taps of each.
bool suits_byte_maxima(const PaddedWindow& window) {
  for (int axis = 0; axis < window.spatial_rank(); ++axis) {
    if (window.dilate[axis] > 1 || window.kernel[axis] > 64 ||
        std::max(window.pad[axis], window.pad_end[axis]) >= window.kernel[axis])
      return false;
  }
  return true;
}

struct MaxOfWindows : PaddedWindow {
  void infer(Inference& io) const {
    const Shape& images = images_at(io, 0);
    io.set_output(0, results_of(over(images), images.back()));
  }

  PreparedKernel prepare_for(const SlidingWindow& window, const TensorType& images) const {
    if (is_byte(images.dtype) && suits_byte_maxima(*this)) {
      return [window, channels = images.shape.back()](const KernelCall& call) {
        take_byte_maxima(window, channels, {call.input<uint8_t>(0), ByteCoding::of(call.in[0].dtype)},
                         call.output<uint8_t>(0));
      };
    }
    if (images.dtype == DType::float32) {
      if (const auto prepared = PreparedConvolution::for_maxima(window, images.shape.back()))
        return [=](const KernelCall& call) {
          prepared->take_maxima(call.input<float>(0), call.output<float>(0));
        };
    }
    return pool_in_slabs(*this, window);
  }
  PreparedKernel prepare(Types inputs) const { return prepare_for(over(inputs[0].shape), inputs[0]); }

  // A window that lies wholly outside the image gives the lowest finite float.
  template <class T>
  void pool(const SlidingWindow& window, const PoolingSlab& slab) const {
    const T* images = slab.images.as<T>();
    T* pooled = slab.pooled.as<T>();
    if constexpr (std::is_same_v<T, float>) {
      const bool starts_inside = slab.window.axes[3 - window.rank].pad >= 0;
      const auto prepared =
          starts_inside ? PreparedConvolution::for_maxima(slab.window, slab.channels) : std::nullopt;
      if (prepared) return prepared->take_maxima(images, pooled);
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

  std::optional<SlidingKernel> sliding(Types inputs) const {
    return SlidingKernel{over(inputs[0].shape), [this, images = inputs[0]](const SlidingWindow& band) {
                           return prepare_for(band, images);
                         }};
  }

  Value gradient(const Grad& g) const;
};

/// Moves values between each window and the place of its first maximum, in one direction or the other.
template <bool to_images>
struct RouteByMaximum : PaddedWindow {
  void infer(Inference& io) const {
    const Shape& images = images_at(io, 1);
    const Shape results = results_of(over(images), images.back());
    io.expect_input(0, to_images ? results : images);
    io.expect_input(2, results);
    io.set_output(0, to_images ? images : results);
  }

  /// Calls `move(image_index, pooled_index, is_chosen)` for every element of a window.
  template <class T, class Move>
  static void for_each_element(const SlidingWindow& window, const T* images, const T* maxima, int64_t pixel,
                               int64_t channels, const Move& move) {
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

  void run(const KernelCall& call) const { route_in_slabs(*this, over(call.in[1].shape), call); }

  template <class T>
  void route(const KernelCall& call, const SlidingWindow& window, int64_t width) const {
    const T* from = call.input<T>(0);
    const T* images = call.input<T>(1);
    const T* maxima = call.input<T>(2);
    T* to = call.output<T>(0);
    if (to_images) {
      return for_each_output_into(to, window, width, [=, &window](int64_t pixel, int64_t channels) {
        for_each_element(window, images, maxima, pixel, channels,
                         [=](int64_t in_image, int64_t in_pooled, bool is_chosen) {
                           const T value = from[in_pooled];
                           to[in_image] += is_chosen ? value : 0;
                         });
      });
    }
    for_each_output<double>(window, width, [=, &window](int64_t pixel, int64_t channels) {
      std::fill_n(to + (pixel * channels), channels, T{0});
      for_each_element(window, images, maxima, pixel, channels,
                       [=](int64_t in_image, int64_t in_pooled, bool is_chosen) {
                         if (is_chosen) to[in_pooled] = from[in_image];
                       });
    });
  }

  Value gradient(const Grad& g) const {
    return call(RouteByMaximum<!to_images>{*this}, {g.dy, g.in[1], g.in[2]});
  }
};

Value MaxOfWindows::gradient(const Grad& g) const {
  const SlidingWindow window = over(g.x.shape());
  return call(RouteByMaximum<true>{*this},
              {for_adjoint(window, g.dy), for_adjoint(window, g.x), for_adjoint(window, g.y)});
}

const Family family([] {
  declare<SumWindows>("_internal_sum_pool", "Sums or averages of windows.");
  declare<SpreadOverWindows>("_backward_sum_pool", "The adjoint of those sums or averages.");
  declare<MaxOfWindows>("_internal_max_pool", "Maxima of windows.");
  declare<RouteByMaximum<true>>("_backward_max_pool", "Adds each value where its window has its maximum.")
      .inputs({"values", "data", "maxima"});
  declare<RouteByMaximum<false>>("_internal_take_at_maxima",
                                 "Takes a value from where each window has its maximum.")
      .inputs({"values", "data", "maxima"});
});

}  // namespace

Value sum_pool(const PaddedWindow& window, PoolDivisor divisor, const Value& images) {
  return call(SumWindows{{window, divisor}}, {images});
}

Value take_at_maxima(const PaddedWindow& window, const Values& inputs) {
  return call(RouteByMaximum<false>{window}, inputs);
}

Value pool_integers(const Operator& op, const Quantized& images) {
  // Only a positive scale keeps the order of values.
  if (const auto* maxima = settings_of<MaxOfWindows>(op);
      maxima != nullptr && suits_byte_maxima(*maxima) && images.coding.scale.known_number() > 0)
    return dequantize(max_pool(*maxima, images.integers), images.coding);

  // With one divisor for all windows, it is a depthwise convolution with weights of one.
  const auto* const sums = settings_of<SumWindows>(op);
  if (sums == nullptr || Shape(sums->kernel).elements() > most_integer_terms) return {};
  for (int axis = 0; axis < sums->spatial_rank() && sums->divisor != PoolDivisor::one; ++axis) {
    const int64_t counted = sums->divisor == PoolDivisor::padded_window ? sums->pad[axis] : 0;
    if (std::max(sums->pad[axis], sums->pad_end[axis]) > counted) return {};
  }
  const Value& data = images.integers;
  const int64_t channels = data.example_shape().back();
  if (channels == 0) return {};
  const Value ones = full(data.graph(), join({channels, 1}, sums->kernel), DType::int8, 1);
  const int64_t divisor = sums->divisor == PoolDivisor::one ? 1 : Shape(sums->kernel).elements();
  return dequantize(integer_convolve({*sums, channels}, {data, images.coding.zero_point, ones}),
                    {images.coding.scale / static_cast<double>(divisor)});
}

Value max_pool(const PaddedWindow& window, const Value& images) {
  return call(MaxOfWindows{window}, {images});
}

}  // namespace mx
