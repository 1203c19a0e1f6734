#include "mx/graph/scalar.h"

#include <cmath>

#include "mx/common/error.h"
#include "mx/common/parse.h"
#include "mx/graph/graph.h"
#include "mx/graph/registry.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/strided.h"

namespace mx {

Scalar::Scalar(double value) : real_(value) {
  if (value == std::trunc(value) && is_in_range(DType::int64, value)) integer_ = static_cast<int64_t>(value);
}

Scalar Scalar::parse(std::string_view source) {
  Scalar scalar(parse_real(source));
  const double size = std::abs(scalar.real_);
  const bool may_be_rounded = size >= 0x1p53 && size <= 0x1p63;
  if (!may_be_rounded || trim(source).find_first_not_of("+-0123456789") != std::string_view::npos)
    return scalar;
  try {
    scalar.integer_ = parse_integer(source);
  } catch (const Error&) {
    // It lies just beyond int64, and must stay there.
    scalar = std::nextafter(scalar.real_, 2 * scalar.real_);
  }
  return scalar;
}

// Zero goes as a double, for its sign.
View Scalar::view() const { return integer_.value_or(0) != 0 ? view_of(&*integer_) : view_of(&real_); }

bool Scalar::fits(DType dtype) const {
  return (dtype == DType::int64 && integer_) || is_in_range(dtype, real_);
}

void Scalar::require_fit(DType dtype, const char* name) const {
  require(dtype == DType::unknown || dtype == DType::boolean || fits(dtype), name, " is ", *this,
          ", which dtype ", dtype, " cannot hold; use a wider dtype");
}

void Scalar::fill(const View& target) const {
  if (target.dtype != DType::int64 || integer_.value_or(0) == 0) return mx::fill(target, real_);
  copy_strided(Strided(view()).broadcast_to(target.shape), target);
}

void append_text(std::string& out, const Scalar& scalar) {
  scalar.integer().value_or(0) != 0 ? append_text(out, *scalar.integer()) : append_text(out, scalar.real());
}

Value filled_like(const Value& like, const Shape& shape, const Scalar& value, const char* name) {
  value.require_fit(like.dtype(), name);
  const Attributes attributes = {{"shape", shape}, {"dtype", like.dtype()}, {"value", value}};
  return like.graph().apply(Registry::get().at("_internal_full").create(attributes), {})[0];
}

}  // namespace mx
