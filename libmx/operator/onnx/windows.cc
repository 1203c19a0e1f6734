#include "convolution/convolve.h"
#include "convolution/pool.h"
#include "declare_onnx.h"

/// \file
/// Convolutions and pooling.

namespace mx {
namespace {

const ImageLayout channels_first;

Dims sizes_per_axis(const OnnxCall& c, const char* attribute, const Dims& fallback, int64_t least) {
  const Dims sizes = c.integers(attribute, fallback);
  const auto is_usable = [&](int64_t size) {
    return size >= least && static_cast<double>(size) <= largest_window_size;
  };
  require(sizes.size() == fallback.size() && std::ranges::all_of(sizes, is_usable), attribute, " is ", sizes,
          ", but must be ", fallback.size(), " numbers of at least ", least);
  return sizes;
}

std::string_view automatic_padding(const OnnxCall& c) {
  return c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void share_padding(PaddedWindow& window, int axis, int64_t total, bool has_more_after) {
  window.pad[axis] = has_more_after ? total / 2 : total - (total / 2);
  window.pad_end[axis] = total - window.pad[axis];
}

PaddedWindow explicit_window(const OnnxCall& c, const Dims& kernel) {
  const int rank = static_cast<int>(kernel.size());
  require(rank >= 1 && rank <= 3 && c[0].rank() == rank + 2, "data of ", c[0].rank(),
          " axes does not fit a kernel of shape ", kernel, "; it needs a batch, channels and 1 to 3 more");
  const Shape pads = sizes_per_axis(c, "pads", Dims(2 * kernel.size(), 0), 0);
  return {{sizes_per_axis(c, "kernel_shape", kernel, 1), sizes_per_axis(c, "strides", Dims(rank, 1), 1),
           sizes_per_axis(c, "dilations", Dims(rank, 1), 1), pads.part(0, rank)},
          pads.part(rank, 2 * rank)};
}

PaddedWindow sliding_window(const OnnxCall& c, const Dims& kernel) {
  PaddedWindow window = explicit_window(c, kernel);
  const std::string_view padding = automatic_padding(c);
  for (int axis = 0; axis < window.spatial_rank() && padding.starts_with("SAME"); ++axis) {
    const int64_t stride = window.stride[axis];
    const int64_t last_stride = stride == 1 ? 1 : ((c[0].shape()[axis + 2] - 1) % stride) + 1;
    share_padding(window, axis, std::max<int64_t>(window.extent(axis) - last_stride, 0),
                  padding == "SAME_UPPER");
  }
  return window;
}

Dims kernel_of(const Value& weight) {
  require(weight.rank() >= 3, "the weight has shape ", weight.shape(), ", but must have at least 3 axes");
  return weight.shape().part(2, weight.rank());
}

int64_t groups_of(const OnnxCall& c) { return sizes_per_axis(c, "group", {1}, 1)[0]; }

Value convolve_transposed(const OnnxCall& c) {
  FilterWindow window{explicit_window(c, kernel_of(c[1])), groups_of(c)};
  const int rank = window.spatial_rank();
  const Dims extra = sizes_per_axis(c, "output_padding", Dims(rank, 0), 0);
  const std::string_view padding = automatic_padding(c);
  const Dims told = c.integers("output_shape");
  require(told.empty() || std::ssize(told) >= rank, "output_shape ", told, " must have ", rank, " sizes");
  for (int axis = 0; axis < rank; ++axis) {
    if (!told.empty() || padding.starts_with("SAME")) {
      const int64_t spread = checked_product(c[0].shape()[axis + 2], window.stride[axis]);
      const int64_t wanted = told.empty() ? spread : std::max<int64_t>(told[told.size() - rank + axis], 0);
      const int64_t total = spread - window.stride[axis] + window.extent(axis) + extra[axis] - wanted;
      share_padding(window, axis, std::max<int64_t>(total, 0), padding == "SAME_UPPER");
      window.pad_end[axis] += std::min<int64_t>(total, 0);
    }
    window.pad_end[axis] -= extra[axis];
  }
  Values inputs = c.in;
  inputs[0] = channels_first.enter(inputs[0]);
  return channels_first.leave(convolve_to_data(window, inputs));
}

// With `ceil_mode`, a last window may stick out, as long as it starts in the image.
PaddedWindow with_last_windows(const OnnxCall& c, PaddedWindow window) {
  for (int axis = 0; axis < window.spatial_rank() && c.flag("ceil_mode"); ++axis)
    window.pad_end[axis] = std::min(window.pad_end[axis] + window.stride[axis], window.extent(axis)) - 1;
  return window;
}

PaddedWindow pooling_window(const OnnxCall& c) {
  return with_last_windows(c, sliding_window(c, c.integers("kernel_shape")));
}

Value average_pool(const OnnxCall& c) {
  PaddedWindow window = sliding_window(c, c.integers("kernel_shape"));
  const bool counts_padding = c.flag("count_include_pad");
  const Value x = channels_first.enter(c[0]);
  const PaddedWindow reach = with_last_windows(c, window);
  if (std::ranges::max(window.dilate) == 1 && (!counts_padding || window.pad == window.pad_end))
    return channels_first.leave(
        sum_pool(reach, counts_padding ? PoolDivisor::padded_window : PoolDivisor::inside_window, x));
  require(!counts_padding || !c.flag("ceil_mode") || std::ranges::max(window.dilate) == 1,
          "with dilations, ceil_mode and count_include_pad together, runtimes disagree on the last window's "
          "divisor");
  // The divisors are the sums over an image of ones, which covers the padding if that counts.
  Shape ones = x.shape().with(0, 1).with(x.rank() - 1, 1);
  PaddedWindow over_ones = reach;
  for (int axis = 0; axis < window.spatial_rank() && counts_padding; ++axis) {
    ones[axis + 1] += window.pad[axis] + window.pad_end[axis];
    over_ones.pad[axis] = 0;
    over_ones.pad_end[axis] -= window.pad_end[axis];
  }
  const Value divisors = sum_pool(over_ones, PoolDivisor::one, full(c.graph, ones, x.dtype(), 1));
  return channels_first.leave(sum_pool(reach, PoolDivisor::one, x) / divisors);
}

Values maximum_pool(const OnnxCall& c) {
  const PaddedWindow window = pooling_window(c);
  const Value x = channels_first.enter(c[0]);
  const Value maxima = channels_first.leave(max_pool(window, x));
  if (c.output_count == 1) return {maxima};
  Dims order = other_axes(x.rank());
  if (c.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Value offsets =
      transpose(reshape(iota(c.graph, x.shape().elements()), c[0].shape().permuted(order)), order);
  const Values wide =
      cast_all({channels_first.enter(offsets), x, channels_first.enter(maxima)}, DType::float64);
  return {maxima, channels_first.leave(take_at_maxima(window, wide))};
}

Value norm_of(const OnnxCall& c, FunctionRef<Value(const Value&)> add_up) {
  const auto raised = [](const Value& x, double exponent) {
    return call("_power_scalar", {x}, {{"scalar", exponent}});
  };
  const auto p = static_cast<double>(c.integer("p", 2));
  return raised(add_up(raised(call("abs", {c[0]}), p)), 1 / p);
}

Dims image_axes(const Value& x) { return other_axes(x.rank(), {0, 1}); }

template <class Expand>
void sliding_onnx(const char* name, OnnxSignature signature, Expand expand) {
  signature.attributes.insert(signature.attributes.begin(),
                              {"auto_pad", "dilations", "kernel_shape", "pads", "strides"});
  onnx(name, signature, expand);
}

const Family family([] {
  sliding_onnx("Conv", {.inputs = 3, .attributes = {"group"}}, [](const OnnxCall& c) {
    return convolve_as_onnx(c, c[1], [&](const FilterWindow& window, const Value& images) {
      return convolve(window, c.has(2) ? Values{images, c[1], c[2]} : Values{images, c[1]});
    });
  });
  sliding_onnx("ConvTranspose", {.inputs = 3, .attributes = {"group", "output_padding", "output_shape"}},
               convolve_transposed);
  sliding_onnx("AveragePool", {.attributes = {"ceil_mode", "count_include_pad"}}, average_pool);
  sliding_onnx("MaxPool", {.attributes = {"ceil_mode", "storage_order"}, .gives = values_then_int64s},
               maximum_pool);
  sliding_onnx("LpPool", {.attributes = {"ceil_mode", "p"}}, [](const OnnxCall& c) {
    const PaddedWindow window = pooling_window(c);
    return norm_of(c, [&](const Value& x) {
      return channels_first.leave(sum_pool(window, PoolDivisor::one, channels_first.enter(x)));
    });
  });
  onnx("GlobalAveragePool", [](const OnnxCall& c) { return mean_over(c[0], image_axes(c[0])); });
  onnx("GlobalMaxPool",
       [](const OnnxCall& c) { return c[0].rank() <= 2 ? c[0] : reduced_by("max", c[0], image_axes(c[0])); });
  onnx("GlobalLpPool", {.attributes = {"p"}}, [](const OnnxCall& c) {
    return norm_of(c, [](const Value& x) { return sum_over(x, image_axes(x)); });
  });
});

}  // namespace

Value convolve_as_onnx(const OnnxCall& c, const Value& weight,
                       FunctionRef<Value(const FilterWindow&, const Value&)> body) {
  const FilterWindow window{sliding_window(c, kernel_of(weight)), groups_of(c)};
  return channels_first.leave(body(window, channels_first.enter(c[0])));
}

}  // namespace mx
