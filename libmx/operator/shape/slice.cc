#include "mx/kernels/convert.h"
#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

/// Entries begin, begin + step, ... of every axis of an array of shape `whole`.
struct Window {
  Dims whole;
  Dims begin;
  Dims count;
  Dims step;

  void fields(Fields& f) {
    f("whole", whole, "Shape of the larger array.").at_least(0);
    f("begin", begin, "First entry on each axis.");
    f("count", count, "Number of entries on each axis.").at_least(0);
    f("step", step, "Distance between entries on each axis.");
  }

  void validate() const {
    require(begin.size() == whole.size() && count.size() == whole.size() && step.size() == whole.size(),
            "whole, begin, count and step must have one length");
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      if (count[axis] == 0) continue;
      const int64_t last = begin[axis] + checked_product(count[axis] - 1, step[axis]);
      require(std::min(begin[axis], last) >= 0 && std::max(begin[axis], last) < whole[axis],
              "the slice leaves shape ", whole, " on axis ", axis);
    }
  }

  Strided of(const View& array) const {
    Strided window = array;
    for (int axis = 0; axis < array.shape.rank(); ++axis)
      window = window.sliced(axis, begin[axis], count[axis], step[axis]);
    return window;
  }
};

struct TakeWindow : Window {
  void infer(Inference& io) const {
    io.expect_input(0, whole);
    io.set_output(0, count);
  }
  void run(const KernelCall& call) const { copy_strided(of(call.in[0]), call.out[0]); }
  Value gradient(const Grad& g) const { return call("_internal_unslice", {g.dy}, g.attributes); }
};

struct PutWindow : Window {
  void infer(Inference& io) const {
    io.expect_input(0, count);
    io.set_output(0, whole);
  }
  void run(const KernelCall& call) const {
    fill(call.out[0], 0);
    copy_strided(call.in[0], of(call.out[0]));
  }
  Value gradient(const Grad& g) const { return call("_internal_slice", {g.dy}, g.attributes); }
};

struct SliceAxis {
  int axis = 0;
  int64_t begin = 0;
  std::optional<int64_t> end;

  void fields(Fields& f) {
    f("axis", axis, "Axis to slice.").required();
    f("begin", begin, "First entry; negative values count from the end.").required();
    f("end", end, "One past the last entry; negative values count from the end, and None is the end.")
        .required();
  }

  std::pair<int64_t, int64_t> range(int64_t size) const {
    const int64_t first = begin < 0 ? begin + size : begin;
    const int64_t stop = end.value_or(size) < 0 ? end.value_or(size) + size : end.value_or(size);
    require(0 <= first && first <= stop && stop <= size, "the range [", begin, ", ", end,
            ") does not fit axis ", axis, ", which has size ", size);
    return {first, stop};
  }

  void infer(Inference& io) const {
    Shape shape = io.partial_input(0);
    if (!shape.has_rank()) return;
    int64_t& size = shape[shape.axis(axis)];
    if (size != unknown_size) size = range(size).second - range(size).first;
    io.set_output(0, shape);
  }

  Value expand(const Call& c) const {
    const Shape& whole = c.in[0].shape();
    const int sliced = whole.axis(axis);
    const Dims first = Shape(Dims(whole.size(), 0)).with(sliced, range(whole[sliced]).first);
    return call("_internal_slice", c.in,
                {{"whole", whole},
                 {"begin", first},
                 {"count", c.out_types[0].shape},
                 {"step", Dims(whole.size(), 1)}});
  }
};

void declare_slices() {
  declare<TakeWindow>("_internal_slice", "A strided window of the input.");
  declare<PutWindow>("_internal_unslice", "Zeros, with the input in a strided window.");
  declare<SliceAxis>("slice_axis", "A range of entries along one axis.");
}

const Family family(declare_slices);

}  // namespace
}  // namespace mx
