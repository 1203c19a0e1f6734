#pragma once

#include "mx/operator/declare.h"

namespace mx {

/// The settings that all operators without inputs end with.
struct Creating {
  std::optional<Context> context;
  DType dtype = DType::float32;

  void result_fields(Fields& f) {
    f("ctx", context, "Device of the result, such as cpu(0).");
    f("dtype", dtype, "The dtype of the result.");
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
};

}  // namespace mx
