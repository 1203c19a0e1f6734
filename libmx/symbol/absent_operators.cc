#include "mx/symbol/absent_operators.h"

#include "mx/common/error.h"
#include "mx/graph/registry.h"

namespace mx {

void AbsentOperator::refuse() const { fail(name, ": ", explanation); }

const std::vector<AbsentOperator>& absent_operators() {
  static const auto* const all = [] {
    auto* found = new std::vector<AbsentOperator>;
    const auto add = [&](std::initializer_list<const char*> names, const char* reason) {
      for (const char* name : names) {
        if (Registry::get().find(name) == nullptr)
          found->push_back({.name = name, .explanation = text("Not implemented in libmx: ", reason, ".")});
      }
    };
    add({"_imdecode"},
        "MXNet cannot run it as an operator either, since no attribute holds an image; call it with "
        "MXFuncInvokeEx, or use _cvimdecode");
    add({"_CachedOp", "_CachedOpThreadSafe", "_CrossDeviceCopy", "_NoGradient", "_broadcast_backward",
         "_contrib_backward_gradientmultiplier", "_contrib_backward_hawkesll", "_contrib_backward_index_copy",
         "_contrib_backward_quadratic", "_npi_backward_ediff1d", "_npi_backward_nan_to_num",
         "_npi_backward_polyval", "_npi_hsplit_backward", "_split_v2_backward"},
        "it is a part of MXNet's own machinery");
    return found;
  }();
  return *all;
}

const AbsentOperator* find_absent_operator(std::string_view name) {
  if (Registry::get().find(name) != nullptr) return nullptr;
  for (const AbsentOperator& absent : absent_operators()) {
    if (absent.name == name) return &absent;
  }
  return nullptr;
}

}  // namespace mx
