#pragma once

#include "frame.h"
#include "mx/ndarray/array_operator.h"

/// \file
/// The functions of a plugin that call other operators.

namespace mx::plugin {

/// Runs the operator's `gradient`.
Values build_gradient(const Settings& settings, const Grad& g);

/// The state of an operator that takes arrays or keeps state.
std::shared_ptr<OperatorState> make_plugin_state(std::shared_ptr<const Settings> settings,
                                                 const ArrayCall& call);

}  // namespace mx::plugin
