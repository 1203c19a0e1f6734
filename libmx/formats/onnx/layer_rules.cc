#include <cmath>

#include "rules.h"

/// \file
/// Rules for the layers of networks.

namespace mx::onnx_file {
namespace {

void require_channels_first(const Layer& l) {
  require(!l.word("layout").ends_with('C'), "ONNX has no layout ", l.word("layout"));
}

Written convolution(const Layer& l) {
  require_channels_first(l);
  Attributes attributes = {{"kernel_shape", l.integers("kernel")},
                           {"strides", l.integers("stride")},
                           {"dilations", l.integers("dilate")},
                           {"group", l.integer("num_group")}};
  Dims before = l.integers("pad");
  Dims after = before;
  if (l.op.name() != "Deconvolution")
    return node("Conv", l.in, with(attributes, {{"pads", join(before, after)}}));
  Dims extra = l.integers("adj");
  const Dims target = l.integers("target_shape");
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    const std::optional<int64_t> size = l[0].fixed_size(axis + 2);
    require(size.has_value(), "target_shape needs images of a fixed size");
    const int64_t reach = ((l.integers("kernel")[axis] - 1) * l.integers("dilate")[axis]) + 1;
    const int64_t spare = ((*size - 1) * l.integers("stride")[axis]) + reach - target[axis];
    std::tie(before[axis], after[axis], extra[axis]) = std::tuple(spare - (spare / 2), spare / 2, 0);
  }
  return node("ConvTranspose", l.in,
              with(attributes, {{"pads", join(before, after)}, {"output_padding", extra}}));
}

Written dense_layer(const Layer& l) {
  WrittenList inputs = l.in;
  if (inputs.size() == 3 && l[2].rank() > 1) inputs[2] = reshape(l[2], {-1});
  if (l[0].rank() == 2 || l.flag("flatten")) {
    if (l[0].rank() != 2) inputs[0] = node("Flatten", {l[0]});
    return node("Gemm", inputs, {{"transB", 1}});
  }
  const Written product = node("MatMul", {l[0], node("Transpose", {l[1]})});
  return inputs.size() == 3 ? product + inputs[2] : product;
}

/// Exchanges `axis` with the last of `rank` axes.
Written swap_with_last(const Written& x, int axis, int rank) {
  if (axis == rank - 1) return x;
  Dims order = other_axes(rank);
  std::swap(order[axis], order.back());
  return node("Transpose", {x}, {{"perm", order}});
}

Written matrix_product(const Layer& l) {
  const auto operand = [&](int input, const char* transposes) {
    return l.flag(transposes) ? swap_with_last(l[input], l[input].rank() - 2, l[input].rank()) : l[input];
  };
  require(l.op.name() != "dot" ||
              (l[1].rank() == 2 && (l[0].rank() == 2 || (l[0].rank() > 2 && !l.flag("transpose_a")))),
          "its operands must be matrices");
  return node("MatMul", {operand(0, "transpose_a"), operand(1, "transpose_b")});
}

Written pooling(const Layer& l) {
  require_channels_first(l);
  const std::string& kind = l.word("pool_type");
  require(kind == "max" || kind == "avg", "ONNX has no pooling of type ", kind, " that gives the same");
  if (kind == "avg") l.require_floats();
  const DType exact_float = size_of(l[0].dtype) == 1 ? DType::float32 : DType::float64;
  const Written x = is_floating(l[0].dtype) ? l[0] : cast(l[0], exact_float);
  if (l.flag("global_pool")) return node(kind == "max" ? "GlobalMaxPool" : "GlobalAveragePool", {x});
  const auto [kernel, stride, pad] =
      std::array{l.integers("kernel"), l.integers("stride"), l.integers("pad")};
  const std::string& convention = l.word("pooling_convention");
  // ONNX has no window that lies wholly in the padding, which must then be added first.
  Dims pad_end = pad;
  bool fits = convention != "same";
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    pad_end[axis] += convention == "valid" ? 0 : (convention == "full" ? stride[axis] : kernel[axis]) - 1;
    fits = fits && pad_end[axis] < kernel[axis];
  }
  Attributes attributes = {{"kernel_shape", kernel}, {"strides", stride}};
  if (!fits) {
    require(kind == "max", "its last windows lie in the padding");
    const Written pads = integers(x, join(join({0, 0}, pad), join({0, 0}, pad_end)));
    return node("MaxPool", {node("Pad", {x, pads, number(x, std::numeric_limits<float>::lowest())})},
                attributes);
  }
  attributes = with(attributes, {{"pads", join(pad, pad)}, {"ceil_mode", convention == "full"}});
  if (kind == "max") return node("MaxPool", {x}, attributes);
  return node(
      "AveragePool", {x},
      with(attributes, {{"count_include_pad", !l.has("count_include_pad") || l.flag("count_include_pad")}}));
}

/// (size of the axis, `count`): the share that each entry has in each mean.
Written averaging_matrix(const Written& images, int axis, int64_t count) {
  const Written size = size_of_axis(images, axis);
  const Written source = unsqueeze(positions_along(images, axis), {1});
  const Written parts = number(size, static_cast<double>(count));
  const Written start = node("Range", {number(size, 0), parts, number(size, 1)}) * size;
  const Written is_inside = node(
      "And", {node("GreaterOrEqual", {source, start / parts}), node("Less", {source * parts, start + size})});
  const Written weights = cast(is_inside, images.dtype);
  return weights / node("ReduceSum", {weights, integers(size, {0})});
}

Written adaptive_pooling(const Layer& l) {
  const Dims sizes = l.integers("output_size");
  if (sizes == Dims{1, 1}) return node("GlobalAveragePool", l.in);
  const Written by_rows = node("MatMul", {l[0], averaging_matrix(l[0], 3, sizes[1])});
  return node("MatMul", {node("Transpose", {averaging_matrix(l[0], 2, sizes[0])}), by_rows});
}

Written scales_of(const Written& images, double height, double width) {
  return images.writer->add_constant(
      view_of(std::array<float, 4>{1, 1, static_cast<float>(height), static_cast<float>(width)}.data(), {4}));
}

Written bilinear_resize(const Layer& l) {
  const auto resized = [&](int axis, const char* scale) {
    if (l.out[0].fixed_size(axis)) return size_of_axis(l.out[0], axis);
    if (l.word("mode") == "like") return size_of_axis(l[1], axis);
    require(l.word("mode") == "size", "mode ", l.word("mode"), " needs images of a fixed size");
    const Written size = cast(size_of_axis(l[0], axis), DType::float32);
    return cast(size * number(size, l.real(scale)), DType::int64);
  };
  const Written sizes = concat(
      {size_of_axis(l[0], 0), size_of_axis(l[0], 1), resized(2, "scale_height"), resized(3, "scale_width")},
      0);
  return node(
      "Resize", {l[0], {}, {}, sizes},
      {{"mode", "linear"},
       {"coordinate_transformation_mode", l.flag("align_corners") ? "align_corners" : "pytorch_half_pixel"}});
}

Written upsampling(const Layer& l) {
  const int64_t scale = l.integer("scale");
  if (l.word("sample_type") == "bilinear") {
    l.require_floats();
    return node("ConvTranspose", l.in,
                {{"strides", Dims(2, scale)}, {"pads", Dims(4, scale / 2)}, {"group", l[1].shapes[0][0]}});
  }
  WrittenList parts;
  for (const Written& images : l.in) {
    const auto factor = [&](int axis) {
      const int64_t first = l.out[0].shapes[0][axis] / std::max<int64_t>(images.shapes[0][axis], 1);
      Dims enlarged = images.sizes(axis);
      for (int64_t& size : enlarged) size *= first;
      require(enlarged == l.out[0].sizes(axis), "the sizes of its inputs must keep their ratio");
      return static_cast<double>(first);
    };
    parts.push_back(node("Resize", {images, {}, scales_of(images, factor(2), factor(3))},
                         {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}));
  }
  return l.word("multi_input_mode") == "sum" ? add_up(parts) : concat(parts, 1);
}

WrittenList batch_norm(const Layer& l) {
  const int64_t axis = l.has("axis") ? l.integer("axis") : 1;
  if ((axis < 0 ? axis + l[0].rank() : axis) != 1 || l.flag("output_mean_var")) return {};
  WrittenList inputs = l.in;
  if (l.flag("fix_gamma")) inputs[1] = number(l[1], 1, l[1].shapes[0]);
  return {node("BatchNormalization", inputs,
               {{"epsilon", float_text(l.real("eps"))}, {"momentum", float_text(l.real("momentum"))}})};
}

Written layer_norm(const Layer& l) {
  const int axis = normalize_axis(l.integer("axis"), l[0].rank());
  const auto swapped = [&](const Written& x) { return swap_with_last(x, axis, l[0].rank()); };
  return swapped(
      node("LayerNormalization", {swapped(l[0]), l[1], l[2]}, {{"epsilon", float_text(l.real("eps"))}}));
}

// ONNX leaves the last state of an empty sequence open.
Written last_state(const Written& last, const Written& first, const Written& lengths) {
  return lengths.name.empty() ? last
                              : node("Where", {unsqueeze(cast(lengths, DType::boolean), {1}), last, first});
}

WrittenList recurrent_layers(const Layer& l) {
  require(!l.has("projection_size") && !l.has("lstm_state_clip_min"),
          "ONNX has no projections, and clips other values");
  const std::string& mode = l.word("mode");
  const bool is_lstm = mode == "lstm";
  const Dims gates = is_lstm ? Dims{0, 3, 1, 2} : mode == "gru" ? Dims{1, 0, 2} : Dims{0};  // in ONNX's order
  const int64_t units = l.integer("state_size");
  const int64_t layers = l.integer("num_layers");
  const int64_t directions = l.flag("bidirectional") ? 2 : 1;
  const int64_t rows = std::ssize(gates) * units;
  // (1, rows, columns), from `offset` on in the vector of parameters.
  const auto next_matrix = [&](int64_t& offset, int64_t columns) {
    const Written part = slice(l[1], 0, offset, offset + (rows * columns));
    offset += rows * columns;
    return reshape(node("Gather", {reshape(part, {-1, units, columns}), integers(part, gates)}),
                   {1, rows, columns});
  };
  Attributes attributes = {{"hidden_size", units},
                           {"direction", directions == 2 ? "bidirectional" : "forward"}};
  if (mode == "gru") attributes.emplace_back("linear_before_reset", 1);
  if (mode == "rnn_relu")
    attributes.emplace_back("activations", std::vector<std::string>(directions, "Relu"));
  int64_t weights_at = 0;
  int64_t biases_at = l[1].shapes[0][0] - (2 * layers * directions * rows);
  const Written lengths = l.flag("use_sequence_length")
                              ? cast(clipped_indices(l.in.back(), size_of_axis(l[0], 0)), DType::int32)
                              : Written();
  Written x = l[0];
  std::array<WrittenList, 2> last_states;
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::array<WrittenList, 3> parts;
    for (int64_t direction = 0; direction < directions; ++direction) {
      parts[0].push_back(next_matrix(weights_at, layer == 0 ? l[0].shapes[0][2] : directions * units));
      parts[1].push_back(next_matrix(weights_at, units));
      for (int bias = 0; bias < 2; ++bias) parts[2].push_back(next_matrix(biases_at, 1));
    }
    WrittenList inputs = {x, concat(parts[0], 0), concat(parts[1], 0),
                          reshape(concat(parts[2], 0), {directions, -1}), lengths};
    for (int state = 2; state < (is_lstm ? 4 : 3); ++state)
      inputs.push_back(slice(l[state], 0, layer * directions, (layer + 1) * directions));
    const WrittenList results = nodes(is_lstm         ? "LSTM"
                                      : mode == "gru" ? "GRU"
                                                      : "RNN",
                                      inputs, attributes, is_lstm ? 3 : 2);
    x = reshape(node("Transpose", {results[0]}, {{"perm", Dims{0, 2, 1, 3}}}), {0, 0, -1});
    for (size_t state = 0; state + 1 < results.size(); ++state)
      last_states[state].push_back(last_state(results[1 + state], inputs[5 + state], lengths));
  }
  WrittenList outputs = {x};
  while (outputs.size() < l.out.size()) outputs.push_back(concat(last_states[outputs.size() - 1], 0));
  return outputs;
}

}  // namespace

void add_layer_rules(Rules& rules) {
  rules.add_for_floats({"Convolution", "Convolution_v1", "Deconvolution"}, convolution);
  rules.add_for_numbers({"FullyConnected"}, dense_layer);
  rules.add_for_numbers({"batch_dot", "dot"}, matrix_product);
  rules.add_for_numbers({"_npi_matmul"}, [](const Layer& l) { return node("MatMul", l.in); });
  rules.add({"Pooling"}, pooling);
  rules.add({"_contrib_AdaptiveAvgPooling2D"}, adaptive_pooling);
  rules.add({"_contrib_BilinearResize2D"}, bilinear_resize);
  rules.add({"UpSampling"}, upsampling);
  rules.add({"BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm"}, batch_norm);
  rules.add({"LayerNorm"}, layer_norm);
  rules.add({"InstanceNorm"}, [](const Layer& l) {
    return node("InstanceNormalization", l.in, {{"epsilon", float_text(l.real("eps"))}});
  });
  rules.add({"LRN"}, [](const Layer& l) {
    return node("LRN", l.in,
                {{"size", l.integer("nsize")},
                 {"alpha", float_text(l.real("alpha"))},
                 {"beta", float_text(l.real("beta"))},
                 {"bias", float_text(l.real("knorm"))}});
  });
  rules.add({"RNN"}, recurrent_layers);
}

}  // namespace mx::onnx_file
