#include "mx/graph/fields.h"

#include <cmath>

#include "mx/common/error.h"

namespace mx {
namespace {

std::string choice_set(std::span<const char* const> choices, bool allows_none) {
  std::vector<std::string_view> words(choices.begin(), choices.end());
  std::ranges::sort(words);
  std::string out = allows_none ? "None" : "";
  for (const std::string_view word : words) out += text(out.empty() ? "'" : ", '", word, "'");
  return text("{", out, "}");
}

[[noreturn]] void fail_on_unknown(const std::string& key, const std::vector<Field>& fields) {
  std::vector<std::string> names;
  for (const Field& field : fields) {
    if (field.is_listed()) names.emplace_back(field.name());
  }
  fail("there is no attribute '", key, "'; the attributes are ", name_list(names));
}

}  // namespace

Field& Field::required() {
  is_required_ = true;
  return *this;
}

Field& Field::at_least(double low) {
  low_ = low;
  return *this;
}

Field& Field::at_most(double high) {
  high_ = high;
  return *this;
}

Field& Field::described_as(const char* type_name) {
  type_name_ = type_name;
  return *this;
}

Field& Field::listed_if(bool is_listed) {
  is_listed_ = is_listed;
  return *this;
}

std::string Field::type_info() const {
  if (target_ == nullptr) return type_name_;
  std::string type = codec_ != nullptr ? codec_->type_name : choice_set(choices_, allows_none_);
  if (type_name_ != nullptr) type = type_name_;
  // Text that is kept for another operator to parse has the whole description of that one's attribute.
  if (type.ends_with(", required") || type.find("optional, default=") != std::string::npos) return type;
  if (is_required_) return type + ", required";
  std::string value = codec_ != nullptr
                          ? codec_->print(target_)
                          : text("'", default_choice_ < 0 ? "None" : choices_[default_choice_], "'");
  if (type.starts_with("long") || type.ends_with("(non-negative)")) std::erase(value, '\'');
  // No space after a set of words: bindings split on exactly this.
  return text(type, type.starts_with('{') ? "," : ", ", "optional, default=", value);
}

void Field::parse(std::string_view source) const {
  if (target_ == nullptr) return;
  if (codec_ != nullptr) {
    codec_->parse(source, target_);
    if (std::isfinite(low_) || std::isfinite(high_)) codec_->check_range(target_, low_, high_);
    return;
  }
  if (allows_none_ && source == "None") return set_choice_(target_, -1);
  const auto* found = std::ranges::find(choices_, source);
  if (found == choices_.end())
    fail("expected one of ", choice_set(choices_, allows_none_), ", not '", source, "'");
  set_choice_(target_, static_cast<int>(found - choices_.begin()));
}

std::string Field::print() const {
  if (codec_ == nullptr) return default_choice_ < 0 ? "None" : choices_[default_choice_];
  const std::string value = codec_->print(target_);
  return value.starts_with('\'') ? value.substr(1, value.size() - 2) : value;
}

Field& Fields::add(const char* name, void* target, const char* doc, const FieldCodec* codec) {
  if (fields_.empty()) fields_.reserve(4);
  Field& field = fields_.emplace_back();
  field.name_ = name;
  field.doc_ = doc;
  field.target_ = target;
  field.codec_ = codec;
  return field;
}

Field& Fields::add_choice(const char* name, void* target, const char* doc,
                          std::initializer_list<const char*> words, Field::ChoiceSetter set,
                          int default_choice, bool allows_none) {
  Field& field = add(name, target, doc, nullptr);
  field.choices_ = words;
  field.set_choice_ = set;
  field.default_choice_ = default_choice;
  field.allows_none_ = allows_none;
  return field;
}

Field& Fields::ignored(const char* name, const char* type_info) {
  return add(name, nullptr, "Accepted for compatibility; it has no effect.", nullptr).described_as(type_info);
}

Attributes Fields::print() const {
  Attributes attributes;
  for (const Field& field : fields_) {
    if (field.target_ != nullptr) attributes.emplace_back(field.name_, field.print());
  }
  return attributes;
}

void Fields::parse(const Attributes& attributes) const {
  // Saved graphs put stray keys on operators without settings, and MXNet lets them.
  if (fields_.empty()) return;
  // A field called "*" stands for all others, which the operator reads itself.
  const bool takes_any = std::string_view(fields_.back().name()) == "*";
  for (const Attribute& attribute : attributes) {
    const auto field = std::ranges::find(fields_, std::string_view(attribute.key), &Field::name);
    if (field != fields_.end()) {
      at_place([&] { return text("attribute ", attribute.key); }, [&] { field->parse(attribute.value); });
    } else if (!takes_any && !is_tag_key(attribute.key)) {
      fail_on_unknown(attribute.key, fields_);
    }
  }
  for (const Field& field : fields_) {
    require(!field.is_required_ || find_attribute(attributes, field.name_) != nullptr, "attribute ",
            field.name_, " is required");
  }
}

}  // namespace mx
