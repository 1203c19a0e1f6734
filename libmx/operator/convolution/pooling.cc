#include "checked_casts.h"
#include "floating.h"
#include "pool.h"

namespace mx {
namespace {

struct Pooling : WindowSettings {
  enum class Kind : uint8_t { max, avg, sum, lp };
  enum class Convention : uint8_t { valid, full, same };

  bool is_old_form = false;
  Kind pool_type = Kind::max;
  bool global_pool = false;
  Convention convention = Convention::valid;
  std::optional<int> p_value;
  std::optional<bool> count_include_pad;
  ImageLayout layout;

  void fields(Fields& f) {
    f("kernel", kernel, "Size of the window on each spatial axis.").at_least(0).at_most(largest_window_size);
    f.choice("pool_type", pool_type, {"max", "avg", "sum", "lp"}, "What to take of each window.");
    f("global_pool", global_pool, "Pool each whole image, whatever kernel, stride and pad say.");
    if (!is_old_form) f.ignored("cudnn_off", "boolean, optional, default=0");
    f.choice("pooling_convention", convention, {"valid", "full", "same"},
             "valid: only whole windows; full: also a last one that sticks out; same: one for each stride of "
             "the input.");
    f("stride", stride, "Step between windows; 1 by default.").at_least(1).at_most(largest_window_size);
    f("pad", pad, "Padding on both sides of each spatial axis; none by default.")
        .at_least(0)
        .at_most(largest_window_size);
    if (is_old_form) return;
    f("p_value", p_value, "The power p of `lp`, which is the p-th root of the sum of p-th powers.");
    f("count_include_pad", count_include_pad, "Whether `avg` counts the padding; it does by default.");
    layout.field(f);
  }

  void validate() {
    require(pool_type != Kind::lp || p_value > 0, "pool_type lp needs a p_value of 1 or more");
    if (global_pool) return;
    // MXNet does not read entries beyond the kernel's, and programs pass (0, 0) for one axis.
    for (Dims* sizes : {&stride, &pad}) sizes->resize(std::min(sizes->size(), kernel.size()));
    complete_window();
    require(std::ranges::min(kernel) > 0, "kernel ", kernel, " must be at least 1 on every axis");
    require(convention != Convention::same || std::ranges::max(pad) == 0,
            "pooling_convention same cannot be used with pad");
  }

  Shape pooled(const Shape& image) const {
    if (global_pool) return Dims(image.size(), 1);
    if (convention == Convention::valid) return positions_in(image);
    Shape positions = image;
    for (int axis = 0; axis < image.rank(); ++axis) {
      if (image[axis] == unknown_size) continue;
      const int64_t room = image[axis] + (2 * pad[axis]) - kernel[axis];
      require(convention == Convention::same || room > -stride[axis], "kernel ", kernel,
              " does not fit in an image of size ", image, " with pad ", pad);
      positions[axis] = convention == Convention::same ? ceil_div(image[axis], stride[axis])
                                                       : ceil_div(room, stride[axis]) + 1;
    }
    return positions;
  }

  void infer(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    require(data.rank() >= 3 && data.rank() <= 5, "data has shape ", data,
            ", but must have a batch, channels, and 1 to 3 spatial axes");
    layout.check_rank(data, global_pool ? data.rank() - 2 : spatial_rank());
    require(!global_pool || std::ranges::count(layout.spatial(data), 0) == 0, "data ", data,
            " has no pixels to pool");
    io.set_output(0, layout.shape(data[0], layout.channels(data), pooled(layout.spatial(data))));
  }

  Value expand(const Call& c) const {
    const Value& x = c.in[0];
    if (!global_pool) return layout.leave(pool(layout.enter(x), padded()));
    if (pool_type != Kind::max) return pool_whole(x);
    WindowSettings whole{layout.spatial(x.shape())};
    whole.complete_window();
    return layout.leave(pool(layout.enter(x), PaddedWindow::evenly(whole)));
  }

  PaddedWindow padded() const {
    PaddedWindow window = PaddedWindow::evenly(*this);
    for (int axis = 0; axis < spatial_rank() && convention != Convention::valid; ++axis)
      window.pad_end[axis] += (convention == Convention::full ? stride[axis] : kernel[axis]) - 1;
    return window;
  }

  Value pool(const Value& x, const PaddedWindow& window) const {
    if (pool_type == Kind::max) return max_pool(window, x);
    if (pool_type == Kind::avg) {
      const bool counts_padding = count_include_pad.value_or(true);
      return sum_pool(window, counts_padding ? PoolDivisor::padded_window : PoolDivisor::inside_window, x);
    }
    return sum_or_norm(x, [&](const Value& terms) { return sum_pool(window, PoolDivisor::one, terms); });
  }

  // A reduction is as quick as a window, and needs neither the sizes nor another layout.
  Value pool_whole(const Value& x) const {
    const Dims axes = other_axes(x.rank(), {0, layout.is_channels_last() ? x.rank() - 1 : 1});
    if (pool_type == Kind::avg) return mean_over(x, axes);
    return sum_or_norm(x, [&](const Value& terms) { return sum_over(terms, axes); });
  }

  Value sum_or_norm(const Value& x, FunctionRef<Value(const Value&)> add_up) const {
    if (pool_type == Kind::sum || p_value == 1) return add_up(x);
    const Value sums = add_up(call("_power_scalar", {as_floating(x)}, {{"scalar", *p_value}}));
    // The root has no derivative at zero, which windows of zeros would otherwise turn into NaN.
    const Value safe = select(sums, sums, scalar_like(sums, 1));
    const Value root =
        *p_value == 3 ? call("cbrt", {safe}) : call("_power_scalar", {safe}, {{"scalar", 1.0 / *p_value}});
    return cast_result(masked(root, sums), x.dtype());
  }
};

/// Its padding is zeros even for `max`, and `avg` counts what sticks out too.
struct OldPooling : Pooling {
  OldPooling() { is_old_form = true; }

  Value expand(const Call& c) const {
    if (global_pool || pool_type == Kind::sum) return call("Pooling", c.in, c.attributes);
    const PaddedWindow window = padded();
    Dims widths(4, 0);
    for (int axis = 0; axis < spatial_rank(); ++axis)
      widths = join(widths, {pad[axis], pool_type == Kind::avg ? window.pad_end[axis] : pad[axis]});
    Attributes settings = with(c.attributes, {{"pad", Dims()}});
    if (pool_type == Kind::avg) settings = with(settings, {{"pooling_convention", "valid"}});
    return call("Pooling", {call("Pad", c.in, {{"mode", "constant"}, {"pad_width", widths}})}, settings);
  }
};

const Family family([] {
  declare<Pooling>("Pooling",
                   "The maximum, mean, sum or p-norm of each window of images with 1 to 3 spatial axes.")
      .aliases({"_npx_pooling"});
  declare<OldPooling>("Pooling_v1", "An older form of Pooling, which pads with zeros.");
});

}  // namespace
}  // namespace mx
