#include <cmath>

#include "mx/common/parallel.h"
#include "mx/kernels/vectorize.h"
#include "mx/operator/declare.h"
#include "mx/resource/scratch.h"

// Batch normalisation in training, on arrays whose last axis holds the channels.

namespace mx {
namespace {

/// An array as rows of channels, in blocks of rows that stay in cache. Blocks do not depend on the
/// number of threads, so neither do sums.
struct Rows {
  explicit Rows(const Shape& shape)
      : count(shape.product(0, shape.rank() - 1)),
        channels(shape.back()),
        per_block(std::clamp<int64_t>(32768 / std::max<int64_t>(1, channels), 16, 512)),
        blocks(ceil_div(count, per_block)) {}

  int64_t size_of_block(int64_t block) const { return std::min(per_block, count - (block * per_block)); }

  /// Calls `visit(block)` for each block, side by side and compiled for the best instruction set.
  template <class T, class Visitor>
  void for_each_block(const Visitor& visit) const {
    parallel_each(blocks, per_block * channels,
                  [&](int64_t block) { vectorized_for<T>([=] { visit(block); }); });
  }

  /// Calls `visit(index, channel)` for each element of a block.
  template <class Visitor>
  void for_each_element(int64_t block, const Visitor& visit) const {
    const int64_t width = channels;
    const int64_t first = block * per_block;
    const int64_t end = first + size_of_block(block);
    for (int64_t row = first; row < end; ++row) {
#pragma omp simd
      for (int64_t channel = 0; channel < width; ++channel) visit((row * width) + channel, channel);
    }
  }

  int64_t count;
  int64_t channels;
  int64_t per_block;
  int64_t blocks;
};

Dims row_axes(const Value& x) {
  Dims axes;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

Shape channels_of(const Shape& data) { return {data[data.axis(-1)]}; }

struct Normalize {
  double eps = 0;
  double momentum = 0;

  void fields(Fields& f) {
    f("eps", eps, "Added to the variance.");
    f("momentum", momentum, "Share of the old value in the moving statistics.");
  }

  void ports(Ports& p) const {
    for (const char* name : {"data", "gamma", "beta"}) p.input(name);
    for (const char* name : {"moving_mean", "moving_var"}) p.input(name).any_dtype().mutated();
    for (const char* name : {"output", "mean", "inverse_deviation"}) p.output(name);
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    for (int input = 1; input < io.input_count(); ++input) io.expect_input(input, channels_of(io.shape(0)));
    io.set_output(1, io.shape(1));
    io.set_output(2, io.shape(1));
  }

  // Each block finds its own mean and its squares around it, which loses no digits to a large mean.
  template <class T>
  static void measure(const Rows& rows, const T* x, std::span<double> mean, std::span<double> variance) {
    const Scratch<T> block_means(rows.blocks * rows.channels);
    const Scratch<T> block_squares(rows.blocks * rows.channels);
    rows.for_each_block<T>(
        [rows, x, means = block_means.data(), all_squares = block_squares.data()](int64_t block) {
          T* centre = means + (block * rows.channels);
          T* squares = all_squares + (block * rows.channels);
          std::fill_n(centre, rows.channels, T{0});
          std::fill_n(squares, rows.channels, T{0});
          rows.for_each_element(block, [=](int64_t index, int64_t channel) { centre[channel] += x[index]; });
          const auto size = static_cast<T>(rows.size_of_block(block));
          for (int64_t channel = 0; channel < rows.channels; ++channel) centre[channel] /= size;
          rows.for_each_element(block, [=](int64_t index, int64_t channel) {
            const T offset = x[index] - centre[channel];
            squares[channel] += offset * offset;
          });
        });
    double seen = 0;
    for (int64_t block = 0; block < rows.blocks; ++block) {
      const auto size = static_cast<double>(rows.size_of_block(block));
      const double share = size / (seen + size);
      for (int64_t channel = 0; channel < rows.channels; ++channel) {
        const double step = block_means[(block * rows.channels) + channel] - mean[channel];
        mean[channel] += step * share;
        variance[channel] += block_squares[(block * rows.channels) + channel] + (step * step * seen * share);
      }
      seen += size;
    }
    for (double& total : variance) total /= std::max(seen, 1.0);
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Rows rows(call.in[0].shape);
    std::vector<double> mean(rows.channels);
    std::vector<double> variance(rows.channels);
    measure(rows, call.input<T>(0), mean, variance);

    const Scratch<T> scales(rows.channels);
    const auto blend = [&](T& moving, double latest) {
      moving = static_cast<T>((moving * momentum) + (latest * (1 - momentum)));
    };
    for (int64_t channel = 0; channel < rows.channels; ++channel) {
      call.output<T>(1)[channel] = static_cast<T>(mean[channel]);
      call.output<T>(2)[channel] = static_cast<T>(1 / std::sqrt(variance[channel] + eps));
      scales[channel] = call.input<T>(1)[channel] * call.output<T>(2)[channel];
      if (rows.count == 0) continue;
      blend(call.mutated<T>(3)[channel], mean[channel]);
      blend(call.mutated<T>(4)[channel], variance[channel]);
    }
    rows.for_each_block<T>([rows, x = call.input<T>(0), y = call.output<T>(0), centre = call.output<T>(1),
                            scale = scales.data(), shift = call.input<T>(2)](int64_t block) {
      rows.for_each_element(block, [=](int64_t index, int64_t channel) {
        y[index] = ((x[index] - centre[channel]) * scale[channel]) + shift[channel];
      });
    });
  }

  Values gradient(const Grad& g) const {
    const Value& mean = g.out[1];
    const Value& inverse_deviation = g.out[2];
    Values gradients = call_all("_backward_batch_norm", {g.dy, g.x, g.in[1], mean, inverse_deviation});
    const auto count = static_cast<double>(Rows(g.x.shape()).count);
    if (g.out_grad[1]) gradients[0] = gradients[0] + g.out_grad[1] / count;
    if (g.out_grad[2])
      gradients[0] = gradients[0] -
                     (g.x - mean) * (g.out_grad[2] * inverse_deviation * square(inverse_deviation) / count);
    return gradients;
  }
};

struct NormalizeBackward {
  void ports(Ports& p) const {
    for (const char* name : {"gradient", "data", "gamma", "mean", "inverse_deviation"}) p.input(name);
    for (const char* name : {"data", "gamma", "beta"}) p.output(name);
  }

  void infer(Inference& io) const {
    io.same_shape(2);
    for (int input = 2; input < io.input_count(); ++input) io.expect_input(input, channels_of(io.shape(0)));
    io.set_output(1, io.shape(2));
    io.set_output(2, io.shape(2));
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Rows rows(call.in[0].shape);
    const T* dy = call.input<T>(0);
    const T* x = call.input<T>(1);
    const T* mean = call.input<T>(3);
    const Scratch<T> block_sums(2 * rows.blocks * rows.channels);
    rows.for_each_block<T>([=, sums = block_sums.data()](int64_t block) {
      T* plain = sums + (2 * block * rows.channels);
      T* weighted = plain + rows.channels;
      std::fill_n(plain, 2 * rows.channels, T{0});
      rows.for_each_element(block, [=](int64_t index, int64_t channel) {
        plain[channel] += dy[index];
        weighted[channel] += dy[index] * (x[index] - mean[channel]);
      });
    });
    std::vector<double> totals(2 * rows.channels);
    for (int64_t block = 0; block < rows.blocks; ++block) {
      for (size_t index = 0; index < totals.size(); ++index)
        totals[index] += block_sums[(2 * block * rows.channels) + index];
    }

    // dx = scale * (dy - offset - (x - mean) * slope)
    const Scratch<T> factors(3 * rows.channels);
    T* scale = factors.data();
    T* offset = scale + rows.channels;
    T* slope = offset + rows.channels;
    for (int64_t channel = 0; channel < rows.channels; ++channel) {
      const double inverse_deviation = call.input<T>(4)[channel];
      const double gamma_gradient = totals[rows.channels + channel] * inverse_deviation;
      call.output<T>(1)[channel] = static_cast<T>(gamma_gradient);
      call.output<T>(2)[channel] = static_cast<T>(totals[channel]);
      scale[channel] = static_cast<T>(call.input<T>(2)[channel] * inverse_deviation);
      offset[channel] = static_cast<T>(totals[channel] / static_cast<double>(rows.count));
      slope[channel] = static_cast<T>(gamma_gradient * inverse_deviation / static_cast<double>(rows.count));
    }
    rows.for_each_block<T>([=, dx = call.output<T>(0)](int64_t block) {
      rows.for_each_element(block, [=](int64_t index, int64_t channel) {
        dx[index] =
            scale[channel] * (dy[index] - offset[channel] - ((x[index] - mean[channel]) * slope[channel]));
      });
    });
  }

  Values expand(const Call& c) const {
    const Value& dy = c.in[0];
    const Value& gamma = c.in[2];
    const Value normalized = (c.in[1] - c.in[3]) * c.in[4];
    const Value weighted = dy * normalized;
    const Dims axes = row_axes(dy);
    return {(dy - mean_over(dy, axes) - normalized * mean_over(weighted, axes)) * (gamma * c.in[4]),
            sum_to(weighted, gamma.shape()), sum_to(dy, gamma.shape())};
  }
};

void declare_batch_norm_kernels() {
  declare<Normalize>("_internal_batch_norm",
                     "Normalises the channels on the last axis by the statistics of the batch.")
      .in_place();
  declare<NormalizeBackward>("_backward_batch_norm", "The gradients of that normalisation.").in_place();
}

const Family family(declare_batch_norm_kernels);

}  // namespace
}  // namespace mx
