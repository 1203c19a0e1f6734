#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mx {

/// The places of `keys`, which are not negative, in the order of their values. Equal keys keep their order.
std::vector<int64_t> sorting_order(std::span<const int64_t> keys);

}  // namespace mx
