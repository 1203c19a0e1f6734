#pragma once

#include "mx/operator/operator.h"

/// \file
/// What the reader and the writer of ONNX files know of the operators "_onnx_NAME".

namespace mx {

inline constexpr std::string_view onnx_prefix = "_onnx_";

/// The operators have the forms of this opset and later ones. The reader upgrades older nodes.
inline constexpr int onnx_base_opset = 18;

/// On a Cast to 16 bits that may be skipped where its result is widened again.
inline constexpr const char* optional_rounding_tag = "__is_optional__";

/// Functions of one array without attributes: ONNX's name, and ours.
inline constexpr std::pair<const char*, const char*> onnx_functions[] = {{"Abs", "abs"},
                                                                         {"Acos", "arccos"},
                                                                         {"Acosh", "arccosh"},
                                                                         {"Asin", "arcsin"},
                                                                         {"Asinh", "arcsinh"},
                                                                         {"Atan", "arctan"},
                                                                         {"Atanh", "arctanh"},
                                                                         {"Ceil", "ceil"},
                                                                         {"Cos", "cos"},
                                                                         {"Cosh", "cosh"},
                                                                         {"Erf", "erf"},
                                                                         {"Exp", "exp"},
                                                                         {"Floor", "floor"},
                                                                         {"Log", "log"},
                                                                         {"Neg", "negative"},
                                                                         {"Reciprocal", "reciprocal"},
                                                                         {"Relu", "relu"},
                                                                         {"Round", "_npi_rint"},
                                                                         {"Sigmoid", "sigmoid"},
                                                                         {"Sign", "_npi_sign"},
                                                                         {"Sin", "sin"},
                                                                         {"Sinh", "sinh"},
                                                                         {"Softplus", "_internal_softrelu"},
                                                                         {"Softsign", "softsign"},
                                                                         {"Sqrt", "sqrt"},
                                                                         {"Tan", "tan"},
                                                                         {"Tanh", "tanh"}};

/// How the reader must treat a node.
struct OnnxUse {
  uint32_t read_inputs = 0;    ///< Bit `i`: the steps or the sizes depend on the values of input `i`.
  bool reads_results = false;  ///< The sizes depend on values that it computes itself.
  bool reads_only_sizes = false;
  bool is_random = false;

  bool reads_input(int64_t position) const { return position < 32 && (read_inputs >> position & 1) != 0; }
};

/// Null unless `definition` is an operator of the dialect without bodies.
const OnnxUse* onnx_use(const Definition& definition);

/// The dtype with ONNX's number `code`, or unknown if libmx lacks it.
DType dtype_from_onnx(int64_t code);
int onnx_code(DType dtype);
std::string onnx_dtype_name(int64_t code);

/// The operator "_internal_constant" that gives these values.
OperatorRef constant_operator(const View& values);

}  // namespace mx
