#pragma once

#include "mx/graph/registry.h"

/// \file
/// What the reader and the writer of ONNX files know of the operators "_onnx_NAME".

namespace mx {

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

struct OnnxDTypes;

/// What an operator takes and gives, and how the reader must treat its nodes.
struct OnnxSignature {
  static constexpr int64_t any_number = 1 << 20;

  bool reads_input(int64_t position) const { return std::ranges::count(reads, position) > 0; }

  int64_t inputs = 1;  ///< The most that it takes, unless `reads` names a later one.
  Dims reads;          ///< The inputs on whose values the steps or the sizes depend.
  std::vector<const char*> attributes;
  DType (*gives)(const OnnxDTypes&) = nullptr;  ///< Without a rule, results have the dtype of input 0.
  bool reads_results = false;                   ///< The sizes depend on values that it computes itself.
  bool reads_only_sizes = false;
  bool is_random = false;
  bool broadcasts = false;  ///< Its shapes follow from that alone, without expanding it.
  bool converts = false;    ///< Its purpose is the conversion, so no pass may skip the rounding.
};

/// Null unless `definition` is an operator of the dialect without bodies.
const OnnxSignature* onnx_signature(const Definition& definition);

/// The dtype with ONNX's number `code`, or unknown if libmx lacks it.
DType dtype_from_onnx(int64_t code);
int onnx_code(DType dtype);
std::string onnx_dtype_name(int64_t code);

/// The operator "_internal_constant" that gives these values.
OperatorRef constant_operator(const View& values);

}  // namespace mx
