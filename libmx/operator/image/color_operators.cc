#include "mx/operator/declare.h"
#include "mx/operator/image/color.h"

namespace mx::image {
namespace {

/// What the operators that change colours share. `Self` has `change(Colors&, RandomStream&)`.
template <class Self>
struct ColorOperator {
  void infer(Inference& io) const {
    io.same_shape();
    const Shape& shape = io.shape(0, 3, "(height, width, channel)");
    require(shape[2] == 1 || shape[2] == 3, "data must have 1 or 3 channels on its last axis, but has shape ",
            shape);
  }

  void run(const KernelCall& call) const {
    Colors colors(call.in[0]);
    RandomStream random(call.random, 0);
    static_cast<const Self&>(*this).change(colors, random);
    colors.store(call.out[0]);
  }

 private:
  ColorOperator() = default;
  friend Self;
};

class RandomChange : public ColorOperator<RandomChange> {
 public:
  using Apply = void (*)(Colors&, float factor);

  explicit RandomChange(Apply apply) : apply_(apply) {}

  void fields(Fields& f) {
    f("min_factor", lowest_, "The lowest factor.").required();
    f("max_factor", highest_, "The highest factor.").required();
  }
  void validate() const {
    require(lowest_ <= highest_, "min_factor is ", lowest_, ", but max_factor only ", highest_);
  }
  void change(Colors& colors, RandomStream& random) const {
    apply_(colors, uniform(random, lowest_, highest_));
  }

 private:
  Apply apply_;
  float lowest_ = 0;
  float highest_ = 0;
};

class RandomJitter : public ColorOperator<RandomJitter> {
 public:
  void fields(Fields& f) {
    f("brightness", limits_.brightness, "How far the factor of brightness may be from 1.")
        .required()
        .at_least(0);
    f("contrast", limits_.contrast, "How far the factor of contrast may be from 1.").required().at_least(0);
    f("saturation", limits_.saturation, "How far the factor of saturation may be from 1.")
        .required()
        .at_least(0);
    f("hue", limits_.hue, "The largest change of hue, in turns.").required().at_least(0);
  }
  void change(Colors& colors, RandomStream& random) const { colors.jitter(limits_, random); }

 private:
  Colors::Jitter limits_;
};

class AdjustLighting : public ColorOperator<AdjustLighting> {
 public:
  void fields(Fields& f) { f("alpha", alpha_, "The amount of each of the three components.").required(); }
  void validate() const { require(alpha_.size() == 3, "alpha must have 3 values, but is ", alpha_); }
  void change(Colors& colors, RandomStream& /*random*/) const {
    colors.add_lighting({alpha_[0], alpha_[1], alpha_[2]});
  }

 private:
  std::vector<float> alpha_;
};

class RandomLighting : public ColorOperator<RandomLighting> {
 public:
  void fields(Fields& f) { f("alpha_std", deviation_, "The standard deviation of the amounts.").at_least(0); }
  void change(Colors& colors, RandomStream& random) const { colors.add_random_lighting(deviation_, random); }

 private:
  float deviation_ = 0.05F;
};

void declare_color_operators() {
  declare("_image_random_brightness", "Scales an image's values by a random factor.",
          RandomChange([](Colors& colors, float factor) { colors.scale_brightness(factor); }))
      .aliases({"_npx__image_random_brightness"})
      .random();
  declare("_image_random_contrast", "Scales the distance from the mean grey by a random factor.",
          RandomChange([](Colors& colors, float factor) { colors.scale_contrast(factor); }))
      .aliases({"_npx__image_random_contrast"})
      .random();
  declare("_image_random_saturation", "Scales each pixel's distance from its grey by a random factor.",
          RandomChange([](Colors& colors, float factor) { colors.scale_saturation(factor); }))
      .aliases({"_npx__image_random_saturation"})
      .random();
  declare("_image_random_hue", "Adds a random number of turns to the hue of an image with values up to 255.",
          RandomChange([](Colors& colors, float turns) { colors.shift_hls(turns, 0, 0); }))
      .aliases({"_npx__image_random_hue"})
      .random();
  declare("_image_random_color_jitter",
          "Changes brightness, contrast, saturation and hue, in a random order.", RandomJitter())
      .aliases({"_npx__image_random_color_jitter"})
      .random();
  declare("_image_adjust_lighting", "Adds multiples of the principal components of ImageNet's colours.",
          AdjustLighting())
      .aliases({"_npx__image_adjust_lighting"});
  declare("_image_random_lighting", "`adjust_lighting` by normally distributed amounts.", RandomLighting())
      .aliases({"_npx__image_random_lighting"})
      .random();
}

const Family family(declare_color_operators);

}  // namespace
}  // namespace mx::image
