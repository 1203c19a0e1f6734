#pragma once

#include "mx/operator/operator.h"
#include "mx/symbol/absent_operators.h"

namespace mx {

/// What bindings get as the handle of an absent operator. It can be described, and nothing else.
const Definition& stand_in_for(const AbsentOperator& absent);

/// The operator that `handle` stands in for, or null.
const AbsentOperator* absent_operator_at(const void* handle);

/// Enough for any call to reach the library, and fail there with the reason.
std::vector<Definition::Argument> stand_in_arguments();

}  // namespace mx
