#pragma once

#include <algorithm>

#include "mx/plugin/base.hpp"

/// \file
/// What inference and kernels get.

namespace mx::plugin {

/// Rules state what they know of inputs and outputs. A contradiction fails, with names and shapes.
class Inference {
 public:
  explicit Inference(MXPluginCall* call) : call_(call) {}

  /// The shape of an input. If it is not known yet, the rule ends here for now.
  Shape shape(int input) const {
    const MXPluginTensor& tensor = call_->inputs[input];
    if (tensor.ndim < 0) throw detail::Status{0};  // NOLINT(bugprone-std-exception-baseclass)
    return {tensor.shape, tensor.shape + tensor.ndim};
  }
  /// States an input's shape, such as that of a weight.
  void expect_input(int input, const Shape& shape) const { set(call_->inputs[input], shape); }
  void set_output(int output, const Shape& shape) const { set(call_->outputs[output], shape); }

  DType dtype(int input) const { return static_cast<DType>(call_->inputs[input].dtype); }
  void expect_dtype(int input, DType dtype) const { set(call_->inputs[input], dtype); }
  void set_output_dtype(int output, DType dtype) const { set(call_->outputs[output], dtype); }

 private:
  void set(const MXPluginTensor& tensor, const Shape& shape) const {
    detail::check(call_->host->set_shape(call_, &tensor, static_cast<int>(shape.size()), shape.data()));
  }
  void set(const MXPluginTensor& tensor, DType dtype) const {
    detail::check(call_->host->set_dtype(call_, &tensor, static_cast<int>(dtype)));
  }

  MXPluginCall* call_;
};

/// An array's own row-major memory.
struct View {
  void* data;
  std::span<const int64_t> shape;
  DType dtype;
  int64_t size;

  int64_t elements() const { return size; }
  template <class T>
  T* as() const {
    require(dtype_of<T> == dtype, "it reads an array of ", dtype, " as ", dtype_of<T>);
    require(data != nullptr || size == 0, "it uses an array that its ports leave out of the backward pass");
    return static_cast<T*>(data);
  }
};

class Views {
 public:
  explicit Views(const MXPluginTensor* tensors) : tensors_(tensors) {}

  View operator[](int index) const {
    require(tensors_ != nullptr, "a forward pass has no gradients");
    const MXPluginTensor& tensor = tensors_[index];
    return {tensor.data,
            {tensor.shape, static_cast<size_t>(tensor.ndim)},
            static_cast<DType>(tensor.dtype),
            tensor.size};
  }

 private:
  const MXPluginTensor* tensors_;
};

/// Shapes and dtypes have passed inference. The kernel writes every element of its results.
class KernelCall {
 public:
  explicit KernelCall(MXPluginCall* call)
      : in(call->inputs),
        out(call->outputs),
        out_grads(call->out_grads),
        in_grads(call->in_grads),
        is_training(call->is_training != 0),
        call_(call) {}

  template <class T>
  const T* input(int index) const {
    return in[index].as<T>();
  }
  template <class T>
  T* mutated(int index) const {
    return in[index].as<T>();
  }
  template <class T>
  T* output(int index) const {
    return out[index].as<T>();
  }
  template <class T>
  const T* out_grad(int index) const {
    return out_grads[index].as<T>();
  }
  template <class T>
  T* in_grad(int index) const {
    return in_grads[index].as<T>();
  }
  template <class State>
  State& state() const {
    return *static_cast<State*>(call_->state);
  }

  /// Uninitialised memory until the kernel returns.
  template <class T>
  std::span<T> scratch(int64_t count) const {
    require(count >= 0 && count <= INT64_MAX / static_cast<int64_t>(sizeof(T)), "it asks for ", count,
            " elements of scratch space");
    void* memory = nullptr;
    detail::check(call_->host->scratch(call_, count * static_cast<int64_t>(sizeof(T)), &memory));
    return {static_cast<T*>(memory), static_cast<size_t>(count)};
  }

  /// Numbers of this call's random sequence, from place `first` on. The declaration must say `random`.
  void uniform(std::span<double> numbers, int64_t first = 0) const {
    draw(MX_PLUGIN_UNIFORM, numbers, first);
  }
  void normal(std::span<double> numbers, int64_t first = 0) const { draw(MX_PLUGIN_NORMAL, numbers, first); }

  /// Calls `body(begin, end)` on ranges that cover [0, count), on the library's threads where that pays.
  /// `item_cost` is roughly the number of elements that one item touches.
  template <class Body>
  void parallel_for(int64_t count, int64_t item_cost, const Body& body) const {
    struct Work {
      MXPluginCall* call;
      const Body& body;
    } work{call_, body};
    const auto run = [](void* context, int64_t begin, int64_t end) {
      const Work& shared = *static_cast<Work*>(context);
      return detail::guard(shared.call, [&] { shared.body(begin, end); });
    };
    detail::check(call_->host->parallel_for(call_, count, item_cost, run, &work));
  }

  /// Calls `body(index)` for each element, on threads and in vectors. Capture by value.
  template <class Body>
  void for_each(int64_t count, Body body) const {
    // Threads get whole tiles, so that an element's rounding does not depend on their number.
    constexpr int64_t tile = 512;
    parallel_for((count + tile - 1) / tile, tile, [&](int64_t first_tile, int64_t end_tile) {
      vectorized([body, begin = first_tile * tile, end = std::min(count, end_tile * tile)] {
        for (int64_t index = begin; index < end; ++index) body(index);
      });
    });
  }

  Views in;
  Views out;
  Views out_grads;
  Views in_grads;
  bool is_training;

 private:
  void draw(int distribution, std::span<double> numbers, int64_t first) const {
    detail::check(call_->host->random(call_, distribution, first, std::ssize(numbers), numbers.data()));
  }

  MXPluginCall* call_;
};

}  // namespace mx::plugin
