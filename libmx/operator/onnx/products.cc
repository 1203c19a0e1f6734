#include "declare_onnx.h"
#include "linalg/matrices.h"
#include "mx/operator/window.h"

namespace mx {
namespace {

bool fits_dense_layer(const Value& x, const Value& matrix) {
  return x.rank() >= 2 && matrix.rank() == 2 && is_floating(x.dtype()) && !matrix.is_resizable() &&
         matrix.shape().elements() > 0;
}

Value general_product(const OnnxCall& c) {
  const auto operand = [&](int position, const char* transposes) {
    return c.flag(transposes) && c[position].rank() >= 2 ? transposed(c[position]) : c[position];
  };
  const Value a = operand(0, "transA");
  const bool is_dense_layer = c.flag("transB") && fits_dense_layer(a, c[1]);
  const Value product = is_dense_layer ? dense_layer(a, c[1]) : multiply_matrices(a, operand(1, "transB"));
  const auto scaled = [&](const Value& x, const char* attribute) {
    const double factor = c.real(attribute, 1);
    return factor == 1 ? x : as_floating(x) * factor;
  };
  const bool has_addend = c.has(2) && c.real("beta", 1) != 0;
  return has_addend ? call("_npi_add", {scaled(product, "alpha"), scaled(c[2], "beta")})
                    : scaled(product, "alpha");
}

/// (batch, head, position, feature), from that or from (batch, position, head * feature).
Value by_heads(const OnnxCall& c, const Value& x, const char* head_count) {
  if (x.rank() == 4) return x;
  const int64_t heads = c.integer(head_count);
  require(x.rank() == 3 && heads > 0, "an input of shape ", x.shape(), " cannot be split into ", heads,
          " heads");
  return transpose(reshape(x, join(x.shape().part(0, 2), {heads, x.shape()[2] / heads})), {0, 2, 1, 3});
}

Value with_heads_as_in(const Value& example, const Value& x) {
  const Shape& shape = x.shape();
  return example.rank() == 4 ? x
                             : reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value shared_among_heads(const Value& x, int64_t heads) {
  const int64_t own = x.shape()[1];
  require(own > 0 && heads % own == 0, own, " heads of keys or values cannot serve ", heads, " of queries");
  return own == heads ? x : call("repeat", {x}, {{"repeats", heads / own}, {"axis", 1}});
}

/// What is added to the scores: -inf where a query must not see a key. Empty if there is nothing.
Value attention_bias(const OnnxCall& c, int64_t queries, int64_t keys) {
  const Value hidden = scalar_like(c[0], -HUGE_VAL);
  Value bias;
  const auto show_only = [&](const Value& is_seen) {
    bias = select(is_seen, bias ? bias : scalar_like(hidden, 0), hidden);
  };
  if (c.has(3)) {
    const Value mask = with_rank(c[3], 1);
    mask.dtype() == DType::boolean ? show_only(mask) : void(bias = cast(mask, hidden.dtype()));
    Window given(mask.shape().with(mask.rank() - 1, keys));
    given.narrow(mask.rank() - 1, {0, mask.shape().back()});
    if (!given.is_whole()) bias = given.assign(broadcast_to(hidden, given.whole), bias);
  }
  const Value key = iota(c.graph, keys);
  Value query = with_unit_axis(iota(c.graph, queries), 1);
  if (c.has(4)) query = query + static_cast<double>(c[4].shape()[2]);
  if (c.has(6)) {
    const Value lengths = along_axis(cast(c[6], DType::int64), 0, 4);
    if (!c.has(4)) query = query + (lengths - static_cast<double>(queries));
    show_only(key < lengths);
  }
  const int64_t left = c.integer("left_window_size", -1);
  const int64_t right = c.flag("is_causal") ? 0 : c.integer("right_window_size", -1);
  if (left >= 0) show_only(key >= query - static_cast<double>(left));
  if (right >= 0) show_only(key <= query + static_cast<double>(right));
  return bias;
}

Values attention(const OnnxCall& c) {
  const Value queries = by_heads(c, c[0], "q_num_heads");
  const auto after_past = [&](int position, int past) {
    const Value present = by_heads(c, c[position], "kv_num_heads");
    return c.has(past) ? concat({c[past], present}, 2) : present;
  };
  const Value keys = after_past(1, 4);
  const Value values = after_past(2, 5);
  const Shape& shape = queries.shape();
  const double scale = c.real("scale", 1 / std::sqrt(static_cast<double>(shape[3])));
  const Value scores = matmul(queries * scale, shared_among_heads(keys, shape[1]), false, true);
  const double cap = c.real("softcap", 0);
  const Value capped = cap > 0 ? call("tanh", {scores / cap}) * cap : scores;
  const Value bias = attention_bias(c, shape[2], keys.shape()[2]);
  const Value biased = bias ? capped + bias : capped;
  Value weights = call("softmax", {biased});
  // A query that sees no key gives zeros.
  if (bias) weights = masked(weights, sum_over(1 - equal(bias, -HUGE_VAL), {bias.rank() - 1}));
  const Value result = matmul(weights, cast(shared_among_heads(values, shape[1]), weights.dtype()));
  const Values stages = {scores, capped, biased, weights};
  return {with_heads_as_in(c[0], result), keys, values,
          stages[normalize_axis(c.integer("qk_matmul_output_mode", 0), 4)]};
}

Value rotate_features(const OnnxCall& c) {
  const Value x = by_heads(c, c[0], "num_heads");
  const int64_t size = x.shape()[3];
  const int64_t told = c.integer("rotary_embedding_dim", 0);
  const int64_t pairs = (told == 0 ? size : told) / 2;
  const auto angles = [&](const Value& table) {
    return with_unit_axis(c.has(3) ? take(table, c[3], 0) : table, 1);
  };
  const auto [cosines, sines] = std::pair(angles(c[1]), angles(c[2]));
  const bool is_interleaved = c.flag("interleaved");
  const Value rotated = slice_axis(x, 3, 0, 2 * pairs);
  const Value paired =
      reshape(rotated, join(x.shape().part(0, 3), is_interleaved ? Shape{pairs, 2} : Shape{2, pairs}));
  const int axis = is_interleaved ? 4 : 3;
  const auto part = [&](int index) { return entry_at(paired, axis, index); };
  const Values turned = {(part(0) * cosines) - (part(1) * sines), (part(0) * sines) + (part(1) * cosines)};
  const Value result = reshape(call("stack", turned, {{"axis", axis}}), rotated.shape());
  return with_heads_as_in(
      c[0], 2 * pairs == size ? result : concat({result, slice_axis(x, 3, 2 * pairs, size)}, 3));
}

const Family family([] {
  onnx("MatMul", {.inputs = 2}, [](const OnnxCall& c) { return multiply_matrices(c[0], c[1]); });
  onnx("Gemm", {.inputs = 3, .attributes = {"alpha", "beta", "transA", "transB"}}, general_product);
  onnx("Einsum", {.inputs = OnnxSignature::any_number, .attributes = {"equation"}}, [](const OnnxCall& c) {
    std::string subscripts = c.text_of("equation");
    std::erase(subscripts, ' ');
    return call("_npi_einsum", c.in, {{"subscripts", subscripts}});
  });
  onnx("Det", [](const OnnxCall& c) {
    return reshape(call("_npi_det", c.in), c[0].shape().part(0, std::max(c[0].rank() - 2, 0)));
  });
  onnx("Attention",
       {.inputs = 7,
        .attributes = {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale",
                       "softcap", "softmax_precision", "left_window_size", "right_window_size"},
        .gives = [](const OnnxDTypes& t) { return t[t.output == 2 ? 2 : 0]; }},
       attention);
  onnx("RotaryEmbedding", {.inputs = 4, .attributes = {"interleaved", "num_heads", "rotary_embedding_dim"}},
       rotate_features);
});

}  // namespace

Value dense_layer(const Value& x, const Value& weight, const Value& bias) {
  return call("FullyConnected", bias ? Values{x, weight, bias} : Values{x, weight},
              {{"num_hidden", weight.shape()[0]}, {"no_bias", !bias}, {"flatten", false}});
}

// The first two forms read no sizes, and are those that the passes know.
Value multiply_matrices(const Value& a, const Value& b) {
  if (fits_dense_layer(a, b)) return dense_layer(a, transpose(b, {1, 0}));
  if (a.rank() >= 2 && b.rank() >= 2 && is_floating(a.dtype()) &&
      batch_of(a.example_shape()) == batch_of(b.example_shape()))
    return matmul(a, b);
  return call("_npi_matmul", {a, b});
}

}  // namespace mx
