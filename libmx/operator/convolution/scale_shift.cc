#include "elementwise.h"
#include "exact_convolution.h"

namespace mx {
namespace {

struct ScaleShift : Elementwise {
  // With one scale and shift for each channel, it is a depthwise convolution with a kernel of one.
  Value fuse(const Call& c, const Epilogue& epilogue) const {
    const Shape& data = c.in[0].shape();
    if (data.rank() < 2 || data.back() < 8 || !is_per_channel(c.in[1].shape(), data) ||
        !is_per_channel(c.in[2].shape(), data))
      return {};
    const int64_t channels = data.back();
    const Value fused = fuse_convolution(pointwise_convolution(data, channels, channels), false,
                                         {c.in[0], c.in[1], reshape(c.in[2], {channels})}, epilogue);
    return fused ? reshape(fused, data) : fused;
  }
};

void declare_scale_shift() {
  const auto function = [](auto x, auto scale, auto shift) { return (x * scale) + shift; };
  const auto gradient = [](const Grad& g) { return Values{g.dy * g.in[1], g.dy * g.x, g.dy}; };
  declare("_internal_scale_shift", "`data * scale + shift`.",
          ScaleShift{{element_loops<3>(function), gradient, true}})
      .inputs({"data", "scale", "shift"})
      .elementwise()
      .epilogue(EpilogueRole::scale_shift);
}

const Family family(declare_scale_shift);

}  // namespace
}  // namespace mx
