#include "mx/graph/attributes.h"

#include <ranges>

namespace mx {

const std::string* find_attribute(const Attributes& attributes, std::string_view key) {
  for (const Attribute& attribute : std::views::reverse(attributes)) {
    if (attribute.key == key) return &attribute.value;
  }
  return nullptr;
}

Attributes with(Attributes attributes, const Attributes& changes) {
  for (const Attribute& change : changes) {
    std::erase_if(attributes, [&](const Attribute& old) { return old.key == change.key; });
    attributes.push_back(change);
  }
  return attributes;
}

bool is_tag_key(std::string_view key) {
  return key.size() > 4 && key.starts_with("__") && key.ends_with("__");
}

}  // namespace mx
