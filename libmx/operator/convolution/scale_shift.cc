#include "convolve.h"
#include "elementwise.h"

namespace mx {
namespace {

struct ScaleShift : Elementwise {
  // With one scale and shift for each channel, it is a depthwise convolution with a kernel of one.
  Value fuse(const Call& c, const Epilogue& epilogue) const {
    const Shape& data = c.in[0].example_shape();
    if (data.rank() < 2 || data.back() < 8 || !is_per_channel(c.in[1].example_shape(), data) ||
        !is_per_channel(c.in[2].example_shape(), data))
      return {};
    const int64_t channels = data.back();
    return fuse_pointwise(channels, {c.in[0], reshape(c.in[1], {channels, 1}), reshape(c.in[2], {channels})},
                          epilogue);
  }
};

const Family family([] {
  const auto function = [](auto x, auto scale, auto shift) { return (x * scale) + shift; };
  const auto gradient = [](const Grad& g) { return Values{g.dy * g.in[1], g.dy * g.x, g.dy}; };
  declare("_internal_scale_shift", "`data * scale + shift`.",
          ScaleShift{{element_loops<3>(function), gradient, true}})
      .inputs({"data", "scale", "shift"})
      .elementwise()
      .epilogue(EpilogueRole::scale_shift);
});

}  // namespace
}  // namespace mx
