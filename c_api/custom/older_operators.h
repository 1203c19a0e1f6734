#pragma once

#include "../handles.h"

/// \file
/// `_Native` and `_NDArray` came before `Custom`. Their attribute `info` is the address of a table of
/// callbacks, in hexadecimal.

namespace mx {

/// Notes the address that the program itself gives for one of them. No other is followed, since a file could
/// otherwise make the library call any code.
void trust_callback_table(const Definition& definition, const Attributes& attributes);

/// The table at `info`, as the CustomOpPropCallbacks. The list lasts until this thread makes another.
MXCallbackList adapt_callback_table(const std::string& operator_name, const std::string& info,
                                    bool needs_head_gradients);

}  // namespace mx
