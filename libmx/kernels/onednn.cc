#include "mx/kernels/onednn.h"

#include "mx/common/environment.h"

namespace mx {

bool uses_onednn() {
#if MX_WITH_ONEDNN
  static const bool is_enabled = !is_disabled("onednn");
  return is_enabled;
#else
  return false;
#endif
}

}  // namespace mx
