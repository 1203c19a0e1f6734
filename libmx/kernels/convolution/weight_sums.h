#pragma once

#include "mx/common/function_ref.h"
#include "packing.h"

namespace mx {

/// The width for the panels of `sum_weight_gradient`. Each task reads the data again, so it takes a thread's
/// share of the columns. If threads can share out the items instead, it takes as many as have room for their
/// sums in the cache.
int64_t columns_per_task(const WeightLayout& layout, bool has_items_for_all, int threads,
                         int64_t most_columns);

/// Finds the gradient of a convolution's weights, which is a sum over `items` such as pixels.
///
/// `add(group, panel, begin, end, sums)` adds the items [begin, end) to one panel's sums, which are
/// (channel, tap, column). If there are too few panels to keep the threads busy, the items are cut into
/// slices.
void sum_weight_gradient(const WeightLayout& layout, int64_t items, int threads, float* weight,
                         FunctionRef<void(int64_t, int64_t, int64_t, int64_t, float*)> add);

}  // namespace mx
