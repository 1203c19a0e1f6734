#pragma once

#include "mx/operator/declare.h"
#include "mx/operator/quantized_ranges.h"

namespace mx {

/// A base for a quantised operator that has the attributes and the shapes of a float one. The float
/// operator's inputs come first, and ranges after them.
class FloatLayer {
 public:
  explicit FloatLayer(const char* name) : name_(name) {}

  void fields(Fields& f);
  void validate() { create({}); }
  void infer(Inference& io) const;

 protected:
  /// Makes the float operator from the attributes that were given, with `changes`.
  void create(const Attributes& changes);

  /// 0 for an operator that is only being described.
  int operand_count() const { return op_ ? static_cast<int>(op_->inputs().size()) : 0; }
  Values operands_of(const Call& c) const { return {c.in.begin(), c.in.begin() + operand_count()}; }
  const std::string& setting(std::string_view key) const { return op_->setting(key); }
  const OperatorRef& op() const { return op_; }

 private:
  struct Forwarded {
    Definition::Argument argument;
    std::string value;  ///< Empty unless it was given.
  };

  const char* name_;
  std::vector<Forwarded> attributes_;
  OperatorRef op_;
};

}  // namespace mx
