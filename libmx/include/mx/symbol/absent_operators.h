#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mx {

/// An operator of MXNet that libmx lacks. Bindings must be told of it all the same: MXNet's Python package
/// does not import without some, and calls of others would return a wrong value without a word.
struct AbsentOperator {
  std::string name;
  std::string explanation;

  [[noreturn]] void refuse() const;
};

/// Leaves out those that the registry has. Entries are never moved.
const std::vector<AbsentOperator>& absent_operators();

/// Null if the registry has the operator, or MXNet has none either.
const AbsentOperator* find_absent_operator(std::string_view name);

}  // namespace mx
