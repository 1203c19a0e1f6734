#pragma once

#include <functional>

#include "mx/autograd/autograd.h"

namespace mx::autograd {

/// Writes `in_grads`, which start as zeros, from `out_grads`.
using FunctionBackward = std::function<void(const Arrays& out_grads, const Arrays& in_grads)>;

/// Puts `outputs`, which the caller has computed from `inputs` off the tape, on the tape. `backward` lives as
/// long as a backward pass may need it, and runs on the thread of that pass.
void record_function(std::span<const NDArray> inputs, std::span<const NDArray> outputs,
                     FunctionBackward backward);

}  // namespace mx::autograd
