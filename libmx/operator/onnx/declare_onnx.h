#pragma once

#include <cmath>
#include <map>

#include "mx/graph/graph.h"
#include "mx/operator/gather.h"
#include "mx/operator/onnx.h"
#include "numpy/vocabulary.h"

/// \file
/// An operator of ONNX is one expansion:
///
///     onnx("Elu", {.attributes = {"alpha"}},
///          [](const OnnxCall& c) { return elu(c[0], c.real("alpha", 1)); });
///
/// Its shapes are those that the expansion comes to, which must therefore take floats for any input. It gets
/// 16-bit floats as float32, and its results are converted to the dtype of input 0 or of its own rule.

namespace mx {

struct FilterWindow;

/// One use of an operator. Its inputs go by their positions in ONNX, where some may be left out.
class OnnxNode {
 public:
  bool has(std::string_view attribute) const { return !text_of(attribute).empty(); }
  /// Without a fallback, the attribute is required.
  int64_t integer(std::string_view attribute, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view attribute, bool fallback = false) const;
  double real(std::string_view attribute, double fallback) const;
  Dims integers(std::string_view attribute, const Dims& fallback = {}) const;
  /// Fails unless it is one of `words`, of which the first is the default.
  std::string_view choice(std::string_view attribute, std::initializer_list<std::string_view> words) const;
  const std::string& text_of(std::string_view attribute) const;
  DType dtype(std::string_view attribute, DType fallback) const;

  bool has(int64_t position) const { return std::ranges::count(positions, position) > 0; }
  /// The number of that input among those that are given. Fails if it is not.
  size_t slot_of(int64_t position) const;

  const OnnxSignature* signature = nullptr;
  std::vector<std::string> texts;  ///< For each attribute of the signature; empty if it is not set.
  Dims positions;
  int64_t output_count = 1;
  int opset = onnx_base_opset;
};

/// What an expansion gets.
struct OnnxCall : OnnxNode {
  Value operator[](int64_t position) const { return in[slot_of(position)]; }
  /// Empty if it is left out.
  Value optional(int64_t position) const { return has(position) ? (*this)[position] : Value(); }
  /// The value of an input that is one constant number.
  std::optional<double> known_number(int64_t position) const;
  /// The attribute "axis", counted from the front of input 0.
  int axis(std::optional<int64_t> fallback) const;

  /// The values of an input that the operator is declared to read. Empty if it is left out.
  std::vector<double> read_reals(int64_t position) const;
  Dims read_integers(int64_t position) const;
  /// The same for a single value. Without a fallback, the input is required.
  double read_real(int64_t position, std::optional<double> fallback = {}) const;
  int64_t read_integer(int64_t position, std::optional<double> fallback = {}) const;

  Graph& graph;
  Values in;
  Values given;  ///< As `in`, before any conversion.
};

/// What a rule for dtypes gets.
struct OnnxDTypes : OnnxNode {
  DType operator[](int64_t position) const { return in[slot_of(position)]; }

  DTypes in;
  int output;
};

void declare_onnx(const char* name, OnnxSignature signature, std::function<Values(const OnnxCall&)> expand);

/// `expand` returns one Value, or one for each output that a node may have.
template <class Expand>
void onnx(const char* name, const OnnxSignature& signature, const Expand& expand) {
  declare_onnx(name, signature, [expand](const OnnxCall& c) { return detail::as_values(expand(c)); });
}

/// For one input and no attributes.
template <class Expand>
void onnx(const char* name, const Expand& expand) {
  onnx(name, {}, expand);
}

template <int position>
DType like_input(const OnnxDTypes& t) {
  return t[position];
}
inline DType booleans(const OnnxDTypes& /*t*/) { return DType::boolean; }
inline DType int64s(const OnnxDTypes& /*t*/) { return DType::int64; }
/// Values, and then positions or counts.
inline DType values_then_int64s(const OnnxDTypes& t) { return t.output == 0 ? t[0] : DType::int64; }

Value constant(Graph& graph, const View& values);
inline Value constant(Graph& graph, const Dims& list) {
  return constant(graph, view_of(list.data(), {std::ssize(list)}));
}

/// `x` times the transposed `weight`, plus `bias` if there is one.
Value dense_layer(const Value& x, const Value& weight, const Value& bias = {});
/// NumPy's `matmul`.
Value multiply_matrices(const Value& a, const Value& b);
/// With the attributes of Conv. `body` gets input 0 channels-last, and gives its result so.
Value convolve_as_onnx(const OnnxCall& c, const Value& weight,
                       FunctionRef<Value(const FilterWindow&, const Value&)> body);

}  // namespace mx
