#pragma once

#include <set>

#include "mx/symbol/symbol.h"

namespace mx {

/// Which operators, by name, get their inputs in which dtype.
struct PrecisionPolicy {
  struct Condition {
    std::string operator_name;
    std::string attribute;
    std::set<std::string> values;
  };

  DType target = DType::float16;
  std::set<std::string> in_target;
  std::set<std::string> in_float32;
  std::set<std::string> in_widest;
  std::vector<Condition> in_float32_if;
  std::set<std::string> excluded_nodes;
  std::map<std::string, DType> dtypes;  ///< Of variables.
  std::set<std::string> parameters;
  bool converts_parameters = false;  ///< Store those in the target dtype that are only ever cast to it.
};

/// A copy of `symbol` with the casts that `policy` asks for, whose parameters are tagged with their dtypes.
Symbol reduce_precision(const Symbol& symbol, const PrecisionPolicy& policy);

}  // namespace mx
