#include <cmath>

#include "checked_casts.h"
#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/tiling.h"
#include "mx/kernels/vectorize.h"
#include "slabs.h"
#include "softmax.h"

namespace mx {
namespace {

struct SoftmaxSettings {
  enum class Normalization : uint8_t { null, batch, valid };

  float grad_scale = 1;
  float ignore_label = -1;
  bool multi_output = false;
  bool use_ignore = false;
  bool preserve_shape = false;
  Normalization normalization = Normalization::null;
  bool out_grad = false;
  float smooth_alpha = 0;

  void fields(Fields& f) {
    f("grad_scale", grad_scale, "Multiplies the gradient.");
    f("ignore_label", ignore_label, "The label that marks entries to leave out.");
    f("multi_output", multi_output, "The classes are axis 1, with a label for each entry of the other axes.");
    f("use_ignore", use_ignore, "Entries with `ignore_label` get no gradient.");
    f("preserve_shape", preserve_shape,
      "The classes are the last axis, not all axes after the first together.");
    f.choice("normalization", normalization, {"null", "batch", "valid"},
             "Divide the gradient by nothing, by the batch size, or by the number of labels other than "
             "`ignore_label`. With `multi_output`, the first two also divide by the labels in one sample.");
    f("out_grad", out_grad, "Multiply by the gradient that flows in.");
    f("smooth_alpha", smooth_alpha,
      "The part of the label's probability that the other classes share. Not for `multi_output`.")
        .at_least(0)
        .at_most(1);
  }

  AxisSplit classes_of(const Shape& data) const {
    if (multi_output) return {data, 1};
    if (preserve_shape) return {data, data.rank() - 1};
    return {{data[0], data.product(1, data.rank())}, 1};
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.shape_of_at_least(0, multi_output ? 2 : 1);
    const AxisSplit split = classes_of(data);
    const Shape& label = io.partial_input(1);
    if (label == data) return;
    if (multi_output) {
      if (label != data.without(1) && label != data.with(1, 1))
        io.expect_input(1, {split.outer, split.inner});
    } else if (label != Shape{split.outer}) {
      io.expect_input(1, data.rank() == 1 ? Shape{split.outer} : data.without(data.rank() - 1));
    }
  }
};

struct SoftmaxOutput : SoftmaxSettings {
  void ports(Ports& p) const {
    p.input("data");
    p.input("label", "Class numbers, or probabilities in the shape of the data.").usually_same_dtype();
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  void run(const KernelCall& call) const {
    for_each_slab({call.in.first(1), call.out}, classes_of(call.in[0].shape), {},
                  []<class T>(const KernelCall& slab, AxisSplit split) {
                    softmax(slab.input<T>(0), slab.output<T>(0), split);
                  });
  }

  Value gradient(const Grad& g) const {
    const Value difference = call("_backward_SoftmaxOutput", {g.y, g.in[1]}, g.attributes);
    return out_grad ? difference * g.dy : difference;
  }
};

struct SoftmaxOutputBackward : SoftmaxSettings {
  void ports(Ports& p) const {
    p.input("output");
    p.input("label").any_dtype();
  }

  bool is_ignore_label(double label) const { return std::trunc(label) == std::trunc(ignore_label); }

  double divisor(const View& labels, AxisSplit split) const {
    if (normalization != Normalization::valid)
      return static_cast<double>(normalization == Normalization::batch ? labels.elements() : split.inner);
    int64_t valid = 0;
    for_each_as<double>(labels,
                        [&](int64_t /*index*/, double label) { valid += is_ignore_label(label) ? 0 : 1; });
    return static_cast<double>(std::max<int64_t>(1, valid));
  }

  void run(const KernelCall& call) const {
    if (call.out[0].elements() == 0) return;
    const AxisSplit split = classes_of(call.in[0].shape);
    const bool has_probabilities = call.in[1].shape == call.in[0].shape;
    const double scale = has_probabilities ? grad_scale : grad_scale / divisor(call.in[1], split);
    for_each_slab(call, split, {}, [&]<class T>(const KernelCall& slab, AxisSplit lines) {
      has_probabilities ? subtract_probabilities(slab, static_cast<T>(scale))
                        : subtract_classes(slab, lines, static_cast<T>(scale));
    });
  }

  template <class T>
  static void subtract_probabilities(const KernelCall& call, T scale) {
    const T* y = call.input<T>(0);
    const std::span labels(call.input<T>(1), call.in[1].elements());
    T* dx = call.output<T>(0);
    require(std::ranges::none_of(labels, [](T label) { return std::isnan(label); }),
            "label holds nan, but must hold probabilities");
    parallel_each(std::ssize(labels), 1, [&](int64_t at) { dx[at] = scale * (y[at] - labels[at]); });
  }

  template <class T>
  void subtract_classes(const KernelCall& call, AxisSplit split, T scale) const {
    const T* y = call.input<T>(0);
    const T* labels = call.input<T>(1);
    T* dx = call.output<T>(0);
    const T smoothing = multi_output || split.size == 1 ? 0 : smooth_alpha;
    const T for_others = smoothing == 0 ? 0 : smoothing / static_cast<T>(split.size - 1);
    const int64_t count = split.size * split.inner;
    parallel_each(split.outer, count, [&](int64_t sample) {
      T* row = dx + (sample * count);
      vectorized_for<T>([=, from = y + (sample * count)] {
#pragma omp simd
        for (int64_t at = 0; at < count; ++at) row[at] = scale * (from[at] - for_others);
      });
      for (int64_t place = 0; place < split.inner; ++place) {
        const T label = labels[(sample * split.inner) + place];
        if (use_ignore && is_ignore_label(label)) {
          for (int64_t at = place; at < count; at += split.inner) row[at] = 0;
        } else {
          require(!is_ignore_label(label) || (label > -1 && label < split.size), "label holds ", label,
                  ", which is ignore_label, but use_ignore is not set");
          row[(class_of(label, split.size) * split.inner) + place] -= scale * (1 - smoothing - for_others);
        }
      }
    });
  }
};

const Family family([] {
  declare<SoftmaxOutput>("SoftmaxOutput",
                         "The softmax of the data. Its gradient is that of the cross-entropy with the label.")
      .aliases({"Softmax"})
      .loss_head()
      .in_place();
  declare<SoftmaxOutputBackward>("_backward_SoftmaxOutput",
                                 "The gradient of the cross-entropy, from the probabilities.");
});

}  // namespace
}  // namespace mx
