#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <type_traits>

#include "mx/common/context.h"
#include "mx/graph/attributes.h"

namespace mx {

/// How one C++ type is read from text and described to bindings.
struct FieldCodec {
  const char* type_name;
  void (*parse)(std::string_view source, void* target);
  std::string (*print)(const void* target);
  /// Checks that the value, or each of its items, lies in [low, high].
  void (*check_range)(const void* target, double low, double high);
};

/// Defined for bool, int, int64_t, float, double, DType, Dims and optionals of those, and for
/// Shape (read by the shape mode), std::string, optional Context, std::vector<float>,
/// std::vector<double> and std::vector<std::optional<int64_t>>.
template <class T>
const FieldCodec& codec_of();

/// One typed setting of an operator. Its default is the value that the member starts with.
class Field {
 public:
  Field& required();
  Field& at_least(double low);
  Field& at_most(double high);
  /// Overrides the type's name, where bindings expect "long" or "int (non-negative)".
  Field& described_as(const char* type_name);
  /// Accepts the setting without listing it for bindings.
  Field& unlisted() { return listed_if(false); }
  Field& listed_if(bool is_listed);

  const char* name() const { return name_; }
  const char* doc() const { return doc_; }
  bool is_listed() const { return is_listed_; }
  /// As bindings expect it: "int, optional, default='1'".
  std::string type_info() const;

 private:
  friend class Fields;

  // Enumerations are stored through these; index -1 is None.
  using ChoiceSetter = void (*)(void* target, int index);

  void parse(std::string_view source) const;
  std::string print() const;

  const char* name_ = nullptr;
  const char* doc_ = nullptr;
  const char* type_name_ = nullptr;
  void* target_ = nullptr;
  const FieldCodec* codec_ = nullptr;
  SmallVector<const char*, 6> choices_;
  ChoiceSetter set_choice_ = nullptr;
  int default_choice_ = -1;
  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
  bool allows_none_ = false;
  bool is_required_ = false;
  bool is_listed_ = true;
};

/// The settings of an operator. Its `fields` method lists them once, for parsing, errors and docs.
class Fields {
 public:
  template <class T>
  Field& operator()(const char* name, T& member, const char* doc) {
    return add(name, &member, doc, &codec_of<T>());
  }

  /// An enumeration whose values count from zero in the order of `words`.
  template <class Enum>
    requires std::is_enum_v<Enum>
  Field& choice(const char* name, Enum& member, std::initializer_list<const char*> words, const char* doc) {
    const auto set = [](void* target, int index) { *static_cast<Enum*>(target) = static_cast<Enum>(index); };
    return add_choice(name, &member, doc, words, set, static_cast<int>(member), false);
  }

  /// The same, also accepting None.
  template <class Enum>
  Field& choice(const char* name, std::optional<Enum>& member, std::initializer_list<const char*> words,
                const char* doc) {
    const auto set = [](void* target, int index) {
      *static_cast<std::optional<Enum>*>(target) =
          index < 0 ? std::nullopt : std::optional(static_cast<Enum>(index));
    };
    return add_choice(name, &member, doc, words, set, member ? static_cast<int>(*member) : -1, true);
  }

  /// A setting that saved graphs carry but that changes no result here, such as "cudnn_off".
  Field& ignored(const char* name, const char* type_info);

  /// Stores `attributes` in the members. Fails on an unknown, missing or malformed one.
  void parse(const Attributes& attributes) const;
  /// The reverse: the members' values, in one spelling whichever they were given in.
  Attributes print() const;

  const std::vector<Field>& all() const { return fields_; }

 private:
  Field& add(const char* name, void* target, const char* doc, const FieldCodec* codec);
  Field& add_choice(const char* name, void* target, const char* doc, std::initializer_list<const char*> words,
                    Field::ChoiceSetter set, int default_choice, bool allows_none);

  std::vector<Field> fields_;
};

}  // namespace mx
