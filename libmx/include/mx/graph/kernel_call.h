#pragma once

#include <functional>
#include <span>

#include "mx/common/function_ref.h"
#include "mx/common/tensor.h"
#include "mx/resource/random.h"

namespace mx {

/// What a kernel gets. Shapes and dtypes have passed inference. The kernel writes every element of
/// every output, and no output overlaps an input unless the declaration says `in_place`.
struct KernelCall {
  std::span<const View> in;
  std::span<const View> out;
  bool is_training = false;
  RandomKey random;  ///< Set if the declaration says `random`.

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
};

/// A kernel for operands of fixed types, with the tables that it needs. It may run on many threads at once.
using PreparedKernel = std::function<void(const KernelCall&)>;

}  // namespace mx
