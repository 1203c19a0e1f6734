#include "mx/operator/declare.h"
#include "mx/operator/image/color.h"

namespace mx::image {
namespace {

/// What the operators that change colours share. `Change` has the settings, and `change(Colors&,
/// RandomStream&)`.
template <class Change>
struct ColorOperator : Change {
  void infer(Inference& io) const {
    io.same_shape();
    const Shape& shape = io.shape(0, 3, "(height, width, channel)");
    require(shape[2] == 1 || shape[2] == 3, "data must have 1 or 3 channels on its last axis, but has shape ",
            shape);
  }

  void run(const KernelCall& call) const {
    Colors colors(call.in[0]);
    RandomStream random(call.random, 0);
    this->change(colors, random);
    colors.store(call.out[0]);
  }
};

struct RandomChange {
  std::function<void(Colors&, float factor)> apply;
  float lowest = 0;
  float highest = 0;

  void fields(Fields& f) {
    f("min_factor", lowest, "The lowest factor.").required();
    f("max_factor", highest, "The highest factor.").required();
  }
  void validate() const {
    require(lowest <= highest, "min_factor is ", lowest, ", but max_factor only ", highest);
  }
  void change(Colors& colors, RandomStream& random) const { apply(colors, uniform(random, lowest, highest)); }
};

struct RandomJitter {
  Colors::Jitter limits;

  void fields(Fields& f) {
    f("brightness", limits.brightness, "How far the factor of brightness may be from 1.")
        .required()
        .at_least(0);
    f("contrast", limits.contrast, "How far the factor of contrast may be from 1.").required().at_least(0);
    f("saturation", limits.saturation, "How far the factor of saturation may be from 1.")
        .required()
        .at_least(0);
    f("hue", limits.hue, "The largest change of hue, in turns.").required().at_least(0);
  }
  void change(Colors& colors, RandomStream& random) const { colors.jitter(limits, random); }
};

struct AdjustLighting {
  std::vector<float> alpha;

  void fields(Fields& f) { f("alpha", alpha, "The amount of each of the three components.").required(); }
  void validate() const { require(alpha.size() == 3, "alpha must have 3 values, but is ", alpha); }
  void change(Colors& colors, RandomStream& /*random*/) const {
    colors.add_lighting({alpha[0], alpha[1], alpha[2]});
  }
};

struct RandomLighting {
  float deviation = 0.05F;

  void fields(Fields& f) { f("alpha_std", deviation, "The standard deviation of the amounts.").at_least(0); }
  void change(Colors& colors, RandomStream& random) const { colors.add_random_lighting(deviation, random); }
};

template <class Change>
Declaration declare_change(const char* name, const char* doc, const Change& change) {
  return declare(name, doc, ColorOperator<Change>{change}).aliases({text("_npx_", name).c_str()});
}

const Family family([] {
  const auto random = [](const char* name, const char* doc, const auto& change) {
    declare_change(name, doc, change).random();
  };
  random("_image_random_brightness", "Scales an image's values by a random factor.",
         RandomChange{&Colors::scale_brightness});
  random("_image_random_contrast", "Scales the distance from the mean grey by a random factor.",
         RandomChange{&Colors::scale_contrast});
  random("_image_random_saturation", "Scales each pixel's distance from its grey by a random factor.",
         RandomChange{&Colors::scale_saturation});
  random("_image_random_hue", "Adds a random number of turns to the hue of an image with values up to 255.",
         RandomChange{[](Colors& colors, float turns) { colors.shift_hls(turns, 0, 0); }});
  random("_image_random_color_jitter", "Changes brightness, contrast, saturation and hue, in a random order.",
         RandomJitter());
  random("_image_random_lighting", "`adjust_lighting` by normally distributed amounts.", RandomLighting());
  declare_change("_image_adjust_lighting",
                 "Adds multiples of the principal components of ImageNet's colours.", AdjustLighting());
});

}  // namespace
}  // namespace mx::image
