#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mx/common/dtype.h"
#include "mx/common/shape.h"
#include "mx/common/text.h"

namespace mx {

/// One setting of an operator, as text. `{"axis", 1}` and `{"shape", dims}` print their value.
struct Attribute {
  template <class T>
  Attribute(std::string_view name, const T& setting) : key(name), value(text(setting)) {}

  std::string key;
  std::string value;

  friend auto operator<=>(const Attribute&, const Attribute&) = default;
};

/// Settings in the order given. Where a key repeats, the last value counts.
using Attributes = std::vector<Attribute>;

/// The value of `key`, or null.
const std::string* find_attribute(const Attributes& attributes, std::string_view key);

/// `attributes` with each of `changes` set.
Attributes with(Attributes attributes, const Attributes& changes);

/// Whether `key` looks like "__x__". Such keys are tags for frontends, which operators pass over.
bool is_tag_key(std::string_view key);

}  // namespace mx
