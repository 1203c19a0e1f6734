#pragma once

#include "mx/common/tensor.h"

/// \file
/// Conversions that fail where `copy` would give another number.

namespace mx {

/// For sums of int64, which may not fit one.
using WideInteger = __int128_t;

/// What many values of type `T` are added up in.
template <class T>
using TotalOf = std::conditional_t<std::is_integral_v<T>, WideInteger, double>;

/// `dtype` holds every whole number from 0 to this.
int64_t largest_exact_integer(DType dtype);

/// Whether `value`, rounded towards zero, is in the range of an integer dtype. Floats hold anything, if only
/// as an infinity.
bool is_in_range(DType dtype, double value);

/// A total as the widest type that arrays have. An integer must fit.
int64_t narrowed(WideInteger total);
inline double narrowed(double total) { return total; }

/// Like `copy`, but each result must be in the range of the target's dtype.
void copy_results(const View& source, const View& target);

/// Like `copy` from int64, but the target's dtype must hold each position exactly.
void copy_positions(const View& source, const View& target);

/// Fails if an index is NaN, which `copy` would turn into 0.
void require_no_nan(const View& indices, const char* what = "an index");

/// The largest magnitude in an array of integers, which must be small enough for arithmetic in float64.
double checked_magnitude(const View& integers);

/// Fails unless float64 is exact for any sum of this many integers of up to this magnitude.
void require_exact_sum(double terms, double magnitude);

}  // namespace mx
