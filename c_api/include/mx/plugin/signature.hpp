#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <utility>

#include "mx/plugin/base.hpp"

/// \file
/// How an operator lists its inputs, outputs and attributes. Names and docs must be string literals.

namespace mx::plugin {

/// See MXPluginPortFlag for what these mean.
struct Port : MXPluginPort {
  Port& of_dtype(DType own) { return typed(name_of(own)); }
  Port& any_dtype() { return typed("any"); }
  Port& mutated() { return with(MX_PLUGIN_MUTATED); }
  Port& unused_by_backward() { return with(MX_PLUGIN_UNUSED_BY_BACKWARD); }
  Port& no_gradient() { return with(MX_PLUGIN_NO_GRADIENT); }
  Port& hidden() { return with(MX_PLUGIN_HIDDEN); }
  Port& in_place() { return with(MX_PLUGIN_IN_PLACE); }

 private:
  Port& typed(const char* word) {
    dtype = word;
    return *this;
  }
  Port& with(MXPluginPortFlag flag) {
    flags |= flag;
    return *this;
  }
};

struct Ports {
  Port& input(const char* name, const char* doc = "") { return add(inputs, name, doc); }
  /// Without any call of this there is one output, called "output".
  Port& output(const char* name, const char* doc = "") { return add(outputs, name, doc); }

  std::deque<Port> inputs;
  std::deque<Port> outputs;

 private:
  static Port& add(std::deque<Port>& ports, const char* name, const char* doc) {
    Port& port = ports.emplace_back();
    port.name = name;
    port.doc = doc;
    return port;
  }
};

/// One attribute. Its default is the value that the member starts with.
class Field {
 public:
  Field& required() {
    is_required_ = true;
    return *this;
  }
  Field& at_least(double low) {
    low_ = low;
    return *this;
  }
  Field& at_most(double high) {
    high_ = high;
    return *this;
  }

  /// Points into this object.
  MXPluginAttribute describe() const {
    return {name_, doc_, type_, is_required_ ? nullptr : default_.c_str(), choices_.data()};
  }

  void set(const MXPluginValue& value) const {
    if (type_ == MX_PLUGIN_INTEGER) check_range(value.integer);
    if (type_ == MX_PLUGIN_REAL) check_range(value.real);
    for (int64_t item = 0; type_ == MX_PLUGIN_INTEGERS && item < value.integer; ++item)
      check_range(value.integers[item]);
    store_(value);
  }

 private:
  friend class Fields;

  template <class T>
  void check_range(T value) const {
    if (static_cast<double>(value) < low_)
      fail("attribute ", name_, ": it must be at least ", low_, ", not ", value);
    if (static_cast<double>(value) > high_)
      fail("attribute ", name_, ": it must be at most ", high_, ", not ", value);
  }

  const char* name_ = nullptr;
  const char* doc_ = nullptr;
  int type_ = 0;
  std::string default_;
  std::vector<const char*> choices_;
  std::function<void(const MXPluginValue&)> store_;
  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
  bool is_required_ = false;
};

class Fields {
 public:
  /// `member` is a bool, an integer, a float, a double, a std::string or a Shape.
  template <class T>
  Field& operator()(const char* name, T& member, const char* doc) {
    const auto add_as = [&](int type, auto read) -> Field& {
      return add(name, doc, type, text(member),
                 [&member, read](const MXPluginValue& value) { member = read(value); });
    };
    if constexpr (std::is_same_v<T, bool>) {
      return add_as(MX_PLUGIN_BOOLEAN, [](const MXPluginValue& value) { return value.integer != 0; });
    } else if constexpr (std::is_integral_v<T>) {
      return add_as(MX_PLUGIN_INTEGER, [name](const MXPluginValue& value) {
        require(std::in_range<T>(value.integer), "attribute ", name, ": ", value.integer, " is out of range");
        return static_cast<T>(value.integer);
      });
    } else if constexpr (std::is_floating_point_v<T>) {
      return add_as(MX_PLUGIN_REAL, [](const MXPluginValue& value) { return static_cast<T>(value.real); });
    } else if constexpr (std::is_same_v<T, std::string>) {
      return add_as(MX_PLUGIN_TEXT, [](const MXPluginValue& value) { return value.text; });
    } else {
      return add_as(MX_PLUGIN_INTEGERS, [](const MXPluginValue& value) {
        return Shape(value.integers, value.integers + value.integer);
      });
    }
  }

  /// An enumeration whose values count from zero in the order of `words`.
  template <class Enum>
    requires std::is_enum_v<Enum>
  Field& choice(const char* name, Enum& member, std::vector<const char*> words, const char* doc) {
    Field& field = add(name, doc, MX_PLUGIN_CHOICE, words.at(static_cast<size_t>(member)),
                       [&member](const MXPluginValue& value) { member = static_cast<Enum>(value.integer); });
    field.choices_ = std::move(words);
    field.choices_.push_back(nullptr);
    return field;
  }

  const std::deque<Field>& all() const { return fields_; }

 private:
  Field& add(const char* name, const char* doc, int type, std::string default_text,
             std::function<void(const MXPluginValue&)> store) {
    Field& field = fields_.emplace_back();
    field.name_ = name;
    field.doc_ = doc;
    field.type_ = type;
    field.default_ = std::move(default_text);
    field.store_ = std::move(store);
    return field;
  }

  std::deque<Field> fields_;
};

}  // namespace mx::plugin
