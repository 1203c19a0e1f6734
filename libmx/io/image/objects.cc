#include "image/objects.h"

#include <cmath>
#include <numeric>

#include "dataset.h"
#include "mx/operator/image/color.h"

namespace mx::io {

float Region::area_shared_with(const Region& other) const {
  return std::max(0.0F, std::min(right, other.right) - std::max(left, other.left)) *
         std::max(0.0F, std::min(bottom, other.bottom) - std::max(top, other.top));
}

Objects::Objects(std::vector<float> labels) : labels_(std::move(labels)) {
  const auto length = static_cast<float>(labels_.size());
  require(length >= 2 && labels_[0] >= 2 && labels_[0] <= length && labels_[1] >= 5 && labels_[1] <= 1e6F,
          "labels for detection must start with the length of their header, 2 or more, and that of an "
          "object, 5 or more");
  header_length_ = static_cast<size_t>(labels_[0]);
  object_length_ = static_cast<size_t>(labels_[1]);
  require(start(count()) == labels_.size(), "its ", labels_.size(), " labels are not a header of ",
          header_length_, " and objects of ", object_length_);
}

Region Objects::region(size_t object) const {
  const float* values = &labels_[start(object)];
  return {values[1], values[2], values[3], values[4]};
}

void Objects::set_region(size_t object, const Region& region) {
  std::ranges::copy(std::array{region.left, region.top, region.right, region.bottom},
                    &labels_[start(object) + 1]);
}

void Objects::mirror() {
  for (size_t object = 0; object < count(); ++object) {
    const Region old = region(object);
    set_region(object, {1 - old.right, old.top, 1 - old.left, old.bottom});
  }
}

void Objects::move_into(const Region& view) {
  const auto x = [&](float old) { return std::clamp((old - view.left) / view.width(), 0.0F, 1.0F); };
  const auto y = [&](float old) { return std::clamp((old - view.top) / view.height(), 0.0F, 1.0F); };
  for (size_t object = 0; object < count(); ++object) {
    const Region old = region(object);
    set_region(object, {x(old.left), y(old.top), x(old.right), y(old.bottom)});
  }
}

void Objects::remove(size_t object) {
  labels_.erase(labels_.begin() + static_cast<int64_t>(start(object)),
                labels_.begin() + static_cast<int64_t>(start(object + 1)));
}

void CropSampler::fields(Fields& f) {
  f("min_crop_scales", scales_.low,
    "For each sampler, the smallest side of a crop, as a part of the image's.")
      .at_least(0)
      .at_most(1);
  f("max_crop_scales", scales_.high, "The largest side.").at_least(0).at_most(1);
  f("min_crop_aspect_ratios", ratios_.low, "The lowest ratio of a crop's width to its height.").at_least(0);
  f("max_crop_aspect_ratios", ratios_.high, "The highest ratio.").at_least(0);
  f("min_crop_overlaps", overlaps_.low,
    "The least intersection over union that some object must have with the crop.");
  f("max_crop_overlaps", overlaps_.high, "The most intersection over union.");
  f("min_crop_sample_coverages", sample_coverages_.low,
    "The least part of the crop that this object must cover.");
  f("max_crop_sample_coverages", sample_coverages_.high, "The most that it may cover.");
  f("min_crop_object_coverages", object_coverages_.low,
    "The least part of this object that the crop must cover.");
  f("max_crop_object_coverages", object_coverages_.high, "The most that the crop may cover.");
  f("num_crop_sampler", samplers_, "The number of samplers, which are tried in a random order.")
      .at_least(1)
      .at_most(1024);
  f.choice("crop_emit_mode", emit_, {"center", "overlap"},
           "Keep the objects whose centre is in the crop, or those that it covers enough.");
  f("emit_overlap_thresh", emit_threshold_, "What is enough, as a part of the object.");
  f("max_crop_trials", trials_, "Attempts of each sampler.").at_least(0);
}

void CropSampler::validate() {
  const auto spread = [&](auto& values, const char* prefix, const char* name) {
    require(values.size() == 1 || std::ssize(values) == samplers_, prefix, name, " has ", values.size(),
            " values, but num_crop_sampler is ", samplers_);
    for (const auto first = values[0]; std::ssize(values) < samplers_;) values.push_back(first);
  };
  spread(trials_, "max_crop_", "trials");
  for (const auto& [ranges, name] : {std::pair{&scales_, "scales"},
                                     {&ratios_, "aspect_ratios"},
                                     {&overlaps_, "overlaps"},
                                     {&sample_coverages_, "sample_coverages"},
                                     {&object_coverages_, "object_coverages"}}) {
    spread(ranges->low, "min_crop_", name);
    spread(ranges->high, "max_crop_", name);
    require(std::ranges::equal(ranges->low, ranges->high, std::less_equal<>()), "min_crop_", name,
            " exceeds max_crop_", name);
  }
}

std::optional<Region> CropSampler::draw(size_t sampler, Size size, RandomStream& random) const {
  const float scale = uniform(random, scales_.low[sampler], scales_.high[sampler]);
  const float image_ratio = static_cast<float>(size.width) / static_cast<float>(size.height);
  // Within these bounds the crop stays inside the image.
  const auto possible = [&](float ratio) {
    return std::clamp(ratio / image_ratio, scale * scale, 1 / (scale * scale));
  };
  if (scale < 1e-6F) return std::nullopt;
  const float stretch =
      std::sqrt(uniform(random, possible(ratios_.low[sampler]), possible(ratios_.high[sampler])));
  const float width = std::min(1.0F, scale * stretch);
  const float height = std::min(1.0F, scale / stretch);
  const float left = uniform(random, 0, 1 - width);
  const float top = uniform(random, 0, 1 - height);
  // Whole pixels, so that the boxes move exactly as the image does.
  const auto snap = [](float part, int64_t side) {
    return std::round(part * static_cast<float>(side)) / static_cast<float>(side);
  };
  const Region crop{snap(left, size.width), snap(top, size.height), snap(left + width, size.width),
                    snap(top + height, size.height)};
  return crop.area() > 0 ? std::optional(crop) : std::nullopt;
}

bool CropSampler::suits(size_t sampler, const Region& crop, const Region& object) const {
  const float shared = crop.area_shared_with(object);
  return overlaps_.holds(sampler, shared / (crop.area() + object.area() - shared)) &&
         sample_coverages_.holds(sampler, shared / crop.area()) &&
         object_coverages_.holds(sampler, shared / object.area());
}

bool CropSampler::keeps(const Region& crop, const Region& object) const {
  if (emit_ == Emit::overlap) return crop.area_shared_with(object) > emit_threshold_ * object.area();
  const float x = (object.left + object.right) / 2;
  const float y = (object.top + object.bottom) / 2;
  return x >= crop.left && x < crop.right && y >= crop.top && y < crop.bottom;
}

std::optional<Region> CropSampler::crop(Size size, Objects& objects, RandomStream& random) const {
  std::vector<size_t> order(samplers_);
  std::iota(order.begin(), order.end(), 0);
  shuffle(std::span(order), random);
  const auto any_object = [&](const auto& condition) {
    for (size_t object = 0; object < objects.count(); ++object) {
      if (condition(objects.region(object))) return true;
    }
    return objects.count() == 0;
  };
  for (const size_t sampler : order) {
    for (int64_t trial = 0; trial < trials_[sampler]; ++trial) {
      const std::optional<Region> crop = draw(sampler, size, random);
      if (!crop || !any_object([&](const Region& object) { return suits(sampler, *crop, object); }) ||
          !any_object([&](const Region& object) { return keeps(*crop, object); }))
        continue;
      for (size_t object = objects.count(); object-- > 0;) {
        if (!keeps(*crop, objects.region(object))) objects.remove(object);
      }
      objects.move_into(*crop);
      return crop;
    }
  }
  return std::nullopt;
}

}  // namespace mx::io
