#pragma once

#include <optional>

#include "mx/graph/value.h"

namespace mx {

/// A number in an attribute that meets arrays of any dtype. A double alone could not hold every int64.
/// `Fields` takes it and an optional one.
class Scalar {
 public:
  Scalar(double value = 0);
  static Scalar parse(std::string_view source);

  double real() const { return real_; }
  /// Set if it is a whole number that an int64 holds.
  const std::optional<int64_t>& integer() const { return integer_; }
  /// It as an array with no axes, which lasts as long as it does.
  View view() const;

  /// Whether it is in the range of `dtype`, as `is_in_range` has it.
  bool fits(DType dtype) const;
  /// Fails, naming the attribute, unless an array of `dtype` can be set to it. The dtype may be unknown.
  void require_fit(DType dtype, const char* name) const;
  void fill(const View& target) const;

 private:
  double real_;
  std::optional<int64_t> integer_;
};

void append_text(std::string& out, const Scalar& scalar);

/// An array of `shape` and the dtype of `like`, filled with the attribute `name`, which must fit.
Value filled_like(const Value& like, const Shape& shape, const Scalar& value, const char* name);

}  // namespace mx
