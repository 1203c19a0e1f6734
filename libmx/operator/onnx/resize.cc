#include "declare_onnx.h"
#include "sampling/resample.h"

namespace mx {
namespace {

constexpr double most_resized_entries = 1 << 24;

/// How one axis of an image is brought to another size.
struct AxisResize {
  const OnnxCall& c;
  int64_t sources;
  int64_t targets;
  double scale;

  double source_of(int64_t target) const {
    const std::string_view mode = c.choice("coordinate_transformation_mode",
                                           {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                            "align_corners", "asymmetric", "tf_half_pixel_for_nn"});
    const auto [place, old_size, new_size] =
        std::array<double, 3>{1.0 * target, 1.0 * sources, 1.0 * targets};
    if (mode == "asymmetric") return place / scale;
    if (targets == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel")) return 0;
    if (mode == "align_corners") return place * (old_size - 1) / (new_size - 1);
    if (mode == "tf_half_pixel_for_nn") return (place + 0.5) / scale;
    const double margin = mode == "half_pixel_symmetric" ? (old_size - (new_size / scale)) / 2 : 0;
    return margin + ((place + 0.5) / scale) - 0.5;
  }

  // In float32, as in the runtimes that models are tested with: a ratio's rounding must not move a pixel.
  double nearest(float place) const {
    std::string_view mode =
        c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    if (c.opset < 11 && scale < 1) mode = "ceil";
    if (mode == "floor") return std::floor(place);
    if (mode == "ceil") return std::ceil(place);
    return mode == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
  }

  double cubic_weight(double distance) const {
    const double a = c.real("cubic_coeff_a", -0.75);
    if (distance <= 1) return ((((a + 2) * distance) - (a + 3)) * distance * distance) + 1;
    return distance < 2 ? a * ((((distance - 5) * distance) + 8) * distance - 4) : 0;
  }

  void add_taps(int64_t target, std::string_view mode, std::vector<Tap>& taps) const {
    const double place = source_of(target);
    const auto inside = [&](double source) {
      return static_cast<int64_t>(std::clamp<double>(source, 0, sources - 1));
    };
    if (mode == "nearest") return taps.push_back({target, inside(nearest(static_cast<float>(place))), 1});
    const double stretch = c.flag("antialias") ? std::max(1 / scale, 1.0) : 1;
    const double reach = (mode == "cubic" ? 2 : 1) * stretch;
    const size_t first = taps.size();
    double total = 0;
    for (int64_t source = std::llround(std::floor(place - reach)) + 1; source < place + reach; ++source) {
      const double distance = std::abs(source - place) / stretch;
      const double weight = mode == "cubic" ? cubic_weight(distance) : 1 - distance;
      if (weight == 0 || (c.flag("exclude_outside") && inside(source) != source)) continue;
      taps.push_back({target, inside(source), weight});
      total += weight;
    }
    for (Tap& tap : std::span(taps).subspan(first)) tap.weight /= total;
  }
};

std::vector<AxisResize> plan_resize(const OnnxCall& c, const Dims& axes) {
  const Shape old = c[0].shape().permuted(axes);
  const Dims sizes = c.read_integers(3);
  std::vector<double> scales =
      sizes.empty() ? c.read_reals(2) : std::vector<double>(sizes.begin(), sizes.end());
  require(scales.size() == axes.size() && !axes.empty(), "it needs a scale or a size for each of ",
          axes.size(), " axes");
  for (size_t index = 0; index < sizes.size(); ++index)
    scales[index] = sizes[index] == old[index] ? 1 : scales[index] / old[index];
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch")
    std::ranges::fill(scales, policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  std::vector<AxisResize> plans;
  for (size_t index = 0; index < axes.size(); ++index) {
    const double size = scales[index] * old[index];
    require(scales[index] >= 0 && std::max<double>(size, old[index]) <= most_resized_entries,
            "cannot resize an axis of ", old[index], " entries by ", scales[index], "; the limit is ",
            most_resized_entries, " entries");
    const double whole = sizes.empty() ? std::floor(static_cast<float>(size)) : std::round(size);
    plans.push_back({c, old[index], static_cast<int64_t>(whole), scales[index]});
  }
  return plans;
}

Value resize(const OnnxCall& c) {
  const Dims axes = distinct_axes(c.integers("axes", other_axes(c[0].rank())), c[0].rank());
  const std::string_view mode = c.choice("mode", {"nearest", "linear", "cubic"});
  const std::vector<AxisResize> plans = plan_resize(c, axes);
  const bool rounds = mode != "nearest" && !is_floating(c[0].dtype());
  Value x = rounds ? cast(c[0], DType::float64) : c[0];
  // The last axis is the slowest, so it goes first, while an enlarged image is still small.
  for (size_t index = axes.size(); index-- > 0;) {
    const AxisResize& plan = plans[index];
    if (plan.scale == 1) continue;
    std::vector<Tap> taps;
    for (int64_t target = 0; target < plan.targets; ++target) plan.add_taps(target, mode, taps);
    x = resample_axis(x, static_cast<int>(axes[index]), plan.targets, taps);
  }
  if (!rounds) return x;
  const double lowest = c[0].dtype() == DType::uint8 ? 0 : -128;
  return call("_npi_rint", {size_of(c[0].dtype()) == 1 ? clip(x, lowest, lowest + 255) : x});
}

const Family family([] {
  onnx("Resize",
       {.reads = {2, 3},
        .attributes = {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a",
                       "exclude_outside", "extrapolation_value", "keep_aspect_ratio_policy", "mode",
                       "nearest_mode"}},
       resize);
});

}  // namespace
}  // namespace mx
