#pragma once

#include "mx/plugin/base.hpp"

/// \file
/// Expressions in other operators. In `gradient` they build a graph; in `apply` they compute on arrays.

namespace mx::plugin {

/// Valid until the function that got it returns. An empty one is a gradient of zero.
class Value {
 public:
  Value() = default;
  Value(MXPluginCall* call, const MXPluginTensor& tensor) : call_(call), tensor_(tensor) {}

  explicit operator bool() const { return call_ != nullptr; }
  Shape shape() const { return {tensor_.shape, tensor_.shape + tensor_.ndim}; }
  DType dtype() const { return static_cast<DType>(tensor_.dtype); }
  int rank() const { return tensor_.ndim; }
  int64_t elements() const { return tensor_.size; }

  /// Not in `gradient`: the array, for the functions of c_api.h. Do not free it.
  NDArrayHandle handle() const { return tensor_.handle; }
  /// Not in `gradient`: waits, and gives the elements as numbers.
  std::vector<double> read() const;
  /// Not in `gradient`: overwrites a mutated input.
  void assign(const Value& source) const {
    detail::check(owner()->host->assign(call_, &tensor_, &source.tensor_));
  }

  const MXPluginTensor& tensor() const { return tensor_; }
  MXPluginCall* owner() const {
    require(call_ != nullptr, "it uses an empty value");
    return call_;
  }

 private:
  MXPluginCall* call_ = nullptr;
  MXPluginTensor tensor_{nullptr, nullptr, nullptr, 0, 0, MX_PLUGIN_ANY_DTYPE, -1};
};

using Values = std::vector<Value>;

/// `{"axis", 1}` and `{"shape", shape}` print their value.
struct Attribute {
  template <class T>
  Attribute(const char* name, const T& setting) : key(name), value(text(setting)) {}

  const char* key;
  std::string value;
};

using Attributes = std::vector<Attribute>;

namespace detail {

inline Values values_of(MXPluginCall* call, const MXPluginTensor* tensors, int count) {
  Values values;
  for (int index = 0; index < count; ++index) values.emplace_back(call, tensors[index]);
  return values;
}

inline Values invoke(MXPluginCall* call, const char* name, const Values& inputs,
                     const Attributes& attributes) {
  std::vector<MXPluginTensor> tensors;
  for (const Value& input : inputs) tensors.push_back(input.tensor());
  std::vector<const char*> keys;
  std::vector<const char*> texts;
  for (const Attribute& attribute : attributes) {
    keys.push_back(attribute.key);
    texts.push_back(attribute.value.c_str());
  }
  int count = 0;
  const MXPluginTensor* results = nullptr;
  check(call->host->invoke(call, name, static_cast<int>(tensors.size()), tensors.data(),
                           static_cast<int>(keys.size()), keys.data(), texts.data(), &count, &results));
  return values_of(call, results, count);
}

}  // namespace detail

/// Applies the operator `name` to at least one input, and returns all outputs.
inline Values call_all(const char* name, const Values& inputs, const Attributes& attributes = {}) {
  require(!inputs.empty(), name, " was given no input");
  return detail::invoke(inputs[0].owner(), name, inputs, attributes);
}

/// The same, returning the first output.
inline Value call(const char* name, const Values& inputs, const Attributes& attributes = {}) {
  return call_all(name, inputs, attributes)[0];
}

/// Arithmetic broadcasts.
inline Value operator+(const Value& a, const Value& b) { return call("broadcast_add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return call("broadcast_sub", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return call("broadcast_mul", {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return call("broadcast_div", {a, b}); }
inline Value operator+(const Value& a, double b) { return call("_plus_scalar", {a}, {{"scalar", b}}); }
inline Value operator-(const Value& a, double b) { return call("_minus_scalar", {a}, {{"scalar", b}}); }
inline Value operator*(const Value& a, double b) { return call("_mul_scalar", {a}, {{"scalar", b}}); }
inline Value operator/(const Value& a, double b) { return call("_div_scalar", {a}, {{"scalar", b}}); }
inline Value operator+(double a, const Value& b) { return b + a; }
inline Value operator-(double a, const Value& b) { return call("_rminus_scalar", {b}, {{"scalar", a}}); }
inline Value operator*(double a, const Value& b) { return b * a; }
inline Value operator/(double a, const Value& b) { return call("_rdiv_scalar", {b}, {{"scalar", a}}); }
inline Value operator-(const Value& a) { return call("negative", {a}); }

inline std::vector<double> Value::read() const {
  const Value source = dtype() == DType::float64 ? *this : call("Cast", {*this}, {{"dtype", DType::float64}});
  const void* data = nullptr;
  detail::check(owner()->host->read(call_, &source.tensor_, &data));
  const auto* numbers = static_cast<const double*>(data);
  return {numbers, numbers + elements()};
}

/// What `apply` gets. It returns a value for each output.
struct Call {
  Call(MXPluginCall* call, int inputs)
      : in(detail::values_of(call, call->inputs, inputs)), is_training(call->is_training != 0), raw(call) {}

  template <class State>
  State& state() const {
    return *static_cast<State*>(raw->state);
  }
  /// Like `call_all`, for operators without inputs too.
  Values invoke(const char* name, const Values& inputs, const Attributes& attributes = {}) const {
    return detail::invoke(raw, name, inputs, attributes);
  }

  Values in;
  bool is_training;
  MXPluginCall* raw;
};

/// What `gradient` and `apply_backward` get. They return a gradient for each input; missing ones are zero.
struct Grad : Call {
  Grad(MXPluginCall* call, int inputs, int outputs)
      : Call(call, inputs),
        out(detail::values_of(call, call->outputs, outputs)),
        out_grad(detail::values_of(call, call->out_grads, outputs)),
        x(in.at(0)),
        y(out[0]),
        dy(out_grad[0]) {}

  Values out;
  Values out_grad;
  Value x;   ///< `in[0]`
  Value y;   ///< `out[0]`
  Value dy;  ///< `out_grad[0]`
};

}  // namespace mx::plugin
