#pragma once

#include "mx/operator/declare.h"

/// \file
/// An operator of a dialect, such as NumPy's, is an expansion and little else:
///
///     struct Flip {
///       Dims axes;
///       void fields(Fields& f) { f("axis", axes, "The axes to reverse."); }
///       Value expand(const Call& c) const { return call("reverse", c.in, {{"axis", axes}}); }
///     };
///     dialect<Flip>("_npi_flip", "Reverses the order of entries along some axes.");
///
/// Its shapes are those that the expansion comes to, so that must use neither `c.out_types` nor
/// `c.attributes`, and must take floats for any input. Results are converted to the common dtype of the
/// inputs, or to that of `DType result_dtype(DTypes inputs) const`. `infer` and `infer_dtypes` replace these
/// two rules.

namespace mx {

/// Some may be unknown.
using DTypes = std::span<const DType>;
using ResultDType = DType (*)(DTypes inputs);

/// The dtype that two meet in, or unknown if one is. It is NumPy's, except that no integer widens a float.
DType promote(DType a, DType b);
DType common_dtype(DTypes inputs);
/// The common dtype, with float32 for integers.
DType floating_dtype(DTypes inputs);
DType boolean_dtype(DTypes inputs);
DType int64_dtype(DTypes inputs);

SmallVector<DType> dtypes_of(const Values& values);
Values cast_all(Values values, DType dtype);
/// All in their common dtype.
Values promoted(const Values& values);

/// Gives every output the dtype of `rule`. Inputs of unknown dtype follow the floats that are known.
void infer_result_dtype(Inference& io, FunctionRef<DType(DTypes)> rule);
void infer_by_expanding(Inference& io, FunctionRef<Values(const Call&)> expand);

namespace detail {

template <class Op>
struct OfDialect : Op {
  void infer(Inference& io) const {
    if constexpr (requires { &Op::infer; }) {
      Op::infer(io);
    } else {
      infer_by_expanding(io, [this](const Call& c) { return as_values(Op::expand(c)); });
    }
  }

  void infer_dtypes(Inference& io) const {
    if constexpr (requires { &Op::infer_dtypes; }) {
      Op::infer_dtypes(io);
    } else {
      infer_result_dtype(io, [this](DTypes inputs) { return dtype_for(inputs); });
    }
  }

  Values expand(const Call& c) const {
    if constexpr (requires { &Op::infer_dtypes; }) return as_values(Op::expand(c));
    return cast_all(as_values(Op::expand(c)), dtype_for(dtypes_of(c.in)));
  }

  DType dtype_for(DTypes inputs) const {
    if constexpr (requires { &Op::result_dtype; }) {
      return Op::result_dtype(inputs);
    } else {
      return common_dtype(inputs);
    }
  }
};

}  // namespace detail

template <class Op>
Declaration dialect(const char* name, const char* doc, const Op& prototype = {}) {
  return declare(name, doc, detail::OfDialect<Op>{prototype});
}

/// One without attributes.
Declaration formula(const char* name, const char* doc, Value (*expand)(const Call&),
                    ResultDType rule = common_dtype);

}  // namespace mx
