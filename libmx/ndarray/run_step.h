#pragma once

#include "mx/ndarray/invoke.h"

namespace mx {

/// Runs one step of `graph` on `arrays`, which are numbered by ValueId, and stores its results there. The
/// first goes into `target`, unless that is none. A step without inputs puts its result in `context`.
void run_step(const Graph& graph, const Step& step, std::span<NDArray> arrays, Context context,
              KernelRunner runner, NDArray target = {});

}  // namespace mx
