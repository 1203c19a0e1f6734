#pragma once

#include <memory>
#include <span>
#include <vector>

#include "mx/common/dtype.h"
#include "mx/common/shape.h"

namespace mx {

/// How an array's values are stored, numbered as in the C ABI.
enum class StorageType : int8_t { undefined = -1, dense = 0, row_sparse = 1, csr = 2 };

/// The bytes of a value that is known before a program runs, such as a list of sizes.
using Content = std::shared_ptr<const std::vector<char>>;

inline bool are_equal(const Content& a, const Content& b) { return a == b || (a && b && *a == *b); }

/// All that inference knows about a value.
struct TensorType {
  Shape shape = Shape::unknown();
  DType dtype = DType::unknown;
  StorageType storage = StorageType::dense;
  Content content;  ///< Usually null. It is no part of `==`, and the type of an array has none.

  bool is_known() const { return dtype != DType::unknown && shape.is_known(); }
  /// Fails where the size overflows.
  size_t bytes() const { return checked_product(shape.elements(), static_cast<int64_t>(size_of(dtype))); }

  friend bool operator==(const TensorType& a, const TensorType& b) {
    return a.shape == b.shape && a.dtype == b.dtype && a.storage == b.storage;
  }
};

using Types = std::span<const TensorType>;

void append_text(std::string& out, const TensorType& type);

/// Borrowed row-major memory with its shape and element type: what kernels work on.
struct View {
  void* data = nullptr;
  Shape shape;
  DType dtype = DType::float32;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  int64_t elements() const { return shape.elements(); }
  size_t bytes() const { return elements() * size_of(dtype); }
  /// The same memory under another shape.
  View reshaped(const Shape& other) const { return {data, other, dtype}; }
};

/// A view of the elements at `data`. Views carry no constness; kernels leave their inputs alone.
template <class T>
View view_of(const T* data, const Shape& shape = {}) {
  return {const_cast<T*>(data), shape, dtype_of<T>};
}

}  // namespace mx
