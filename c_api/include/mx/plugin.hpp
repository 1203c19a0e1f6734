#pragma once

#include "mx/plugin/declare.hpp"

/// \file
/// Operator plugins in C++20, as a layer of headers over plugin.h. An operator is one struct, whose members
/// are its attributes, and one `declare` statement in a Family. It needs one of `compute`, `run` and `apply`.
///
/// | member | purpose |
/// |---|---|
/// | `void fields(Fields&)` | Lists the attributes. |
/// | `void validate()` | Checks them against each other. |
/// | `void ports(Ports&) const` | Inputs and outputs; by default "data" and "output". |
/// | `void infer(Inference&) const` | Shapes; by default all are equal. |
/// | `void infer_dtypes(Inference&) const` | Dtypes, if the ports cannot say them. |
/// | `template <class T> void compute(const KernelCall&) const` | A kernel for each dtype of the declaration.
/// | | `void run(const KernelCall&) const` | A kernel that handles dtypes itself. | | `Values apply(const
/// Call&) const` | No kernel: it may call operators, and read their results. | | `compute_backward`,
/// `run_backward`, `Values apply_backward(const Grad&) const` | The gradient, likewise. | | `Values
/// gradient(const Grad&) const` | Or else the gradient as an expression in other operators. | | `struct
/// State` | What a forward pass shares with its backward pass; see `create_state` in plugin.h. |
///
/// Those that return Values may return a single Value. Any of them may throw.
