#include "mx/symbol/absent_operators.h"

#include <sstream>

#include "mx/common/error.h"
#include "mx/operator/registry.h"

namespace mx {
namespace {

struct Group {
  const char* reason;
  const char* operators;  // "NAME=ALIAS NAME ..."
};

const std::initializer_list<Group> groups = {
    {"MXNet cannot run it as an operator either, since no attribute holds an image; call it with "
     "MXFuncInvokeEx, or use _cvimdecode",
     "_imdecode"},
    {"it is a part of MXNet's own machinery",
     "_CachedOp _CachedOpThreadSafe _CrossDeviceCopy _NoGradient _broadcast_backward "
     "_contrib_backward_gradientmultiplier _contrib_backward_hawkesll _contrib_backward_index_copy "
     "_contrib_backward_quadratic _npi_backward_ediff1d _npi_backward_nan_to_num _npi_backward_polyval "
     "_npi_hsplit_backward _split_v2_backward"},
};

AbsentOperator describe(const std::string& spellings, const char* reason) {
  std::istringstream names(spellings);
  AbsentOperator absent;
  std::getline(names, absent.name, '=');
  for (std::string alias; std::getline(names, alias, '=');) absent.aliases.push_back(alias);
  absent.explanation = text("Not implemented in libmx: ", reason, ".");
  return absent;
}

}  // namespace

void AbsentOperator::refuse() const { fail(name, ": ", explanation); }

const std::vector<AbsentOperator>& absent_operators() {
  static const auto* const all = [] {
    auto* found = new std::vector<AbsentOperator>;
    for (const Group& group : groups) {
      std::istringstream operators(group.operators);
      for (std::string spellings; operators >> spellings;) {
        AbsentOperator absent = describe(spellings, group.reason);
        if (Registry::get().find(absent.name) == nullptr) found->push_back(std::move(absent));
      }
    }
    return found;
  }();
  return *all;
}

const AbsentOperator* find_absent_operator(std::string_view name) {
  if (Registry::get().find(name) != nullptr) return nullptr;
  for (const AbsentOperator& absent : absent_operators()) {
    if (absent.name == name || std::ranges::count(absent.aliases, name) > 0) return &absent;
  }
  return nullptr;
}

}  // namespace mx
