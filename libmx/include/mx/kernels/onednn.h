#pragma once

namespace mx {

/// Whether float32 convolutions and products go through oneDNN: it was built in, and MX_DISABLE
/// does not list "onednn". Otherwise they take the portable path through OpenBLAS.
bool uses_onednn();

}  // namespace mx
