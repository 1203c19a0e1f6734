#include "absent_operators.h"

namespace mx {
namespace {

const std::vector<Definition>& stand_ins() {
  static const auto* const all = [] {
    auto* made = new std::vector<Definition>;
    for (const AbsentOperator& absent : absent_operators())
      made->push_back({.name = absent.name, .doc = absent.explanation, .aliases = absent.aliases});
    return made;
  }();
  return *all;
}

}  // namespace

const Definition& stand_in_for(const AbsentOperator& absent) {
  return stand_ins()[&absent - absent_operators().data()];
}

const AbsentOperator* absent_operator_at(const void* handle) {
  for (const AbsentOperator& absent : absent_operators()) {
    if (&stand_in_for(absent) == handle) return &absent;
  }
  return nullptr;
}

std::vector<Definition::Argument> stand_in_arguments() {
  std::vector<Definition::Argument> arguments(8, {"", "string, optional, default=''", "Not read."});
  for (size_t index = 0; index < arguments.size(); ++index) arguments[index].name = text("arg", index);
  return arguments;
}

}  // namespace mx
