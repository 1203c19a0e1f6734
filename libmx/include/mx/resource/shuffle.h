#pragma once

#include <span>
#include <utility>

#include "mx/resource/random.h"

namespace mx {

/// Puts `items` in a random order, the same on every platform.
template <class T>
void shuffle(std::span<T> items, RandomStream& random) {
  for (size_t count = items.size(); count > 1; --count)
    std::swap(items[count - 1], items[random.below(count)]);
}

}  // namespace mx
