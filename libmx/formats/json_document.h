#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace mx {

/// The parsed text of a symbol file. Unlike a bare `nlohmann::json`, it needs no memory to be destroyed.
class JsonDocument {
 public:
  explicit JsonDocument(std::string_view source);
  ~JsonDocument();

  const nlohmann::json& root() const { return root_; }

 private:
  JsonDocument() = default;

  nlohmann::json root_;
};

}  // namespace mx
