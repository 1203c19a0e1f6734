#pragma once

#include "mx/graph/graph.h"

namespace mx {

/// If three steps in a row split the channels of images into groups, swap the two axes and merge them again,
/// as in ShuffleNet, gives an operator that does the same to channels-last images. Otherwise null.
OperatorRef as_channel_shuffle(const Graph& graph, const Step& split, const Step& swap, const Step& merge);

}  // namespace mx
