#pragma once

#include <array>
#include <span>

#include "mx/common/dtype.h"
#include "mx/resource/random.h"

namespace mx {

/// A family of distributions with one or two parameters.
struct Distribution {
  struct Parameter {
    const char* setting = nullptr;  ///< Its name where it is a number.
    const char* input = nullptr;    ///< Its name where it is an array.
    double usual = 0;
    const char* doc = "";
    const char* type_name = "float";
  };

  int parameter_count() const { return parameters[1].setting == nullptr ? 1 : 2; }

  const char* name;
  const char* description;
  std::array<Parameter, 2> parameters;
  /// Fails unless the parameters describe a distribution.
  void (*check)(double first, double second);
  /// One value, which will be stored as `dtype`. The parameters have passed `check`.
  double (*draw)(RandomStream& stream, double first, double second, DType dtype);
  /// Optional, and faster: what `draw` gives in turn from the stream `(key, index)`.
  void (*draw_many)(RandomKey key, uint64_t index, double first, double second, DType dtype,
                    std::span<double> values) = nullptr;
};

extern const std::array<Distribution, 7> distributions;

/// With scale one. `shape` must be positive and finite.
double draw_gamma(RandomStream& stream, double shape);

}  // namespace mx
