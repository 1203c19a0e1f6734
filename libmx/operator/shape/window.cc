#include "mx/operator/window.h"

#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {

Window& Window::narrow(int axis, const Range& range) {
  begin[axis] = range.begin;
  count[axis] = range.count;
  step[axis] = range.step;
  return *this;
}

bool Window::is_whole() const { return count == whole && step == Dims(whole.size(), 1); }

Attributes Window::attributes() const {
  return {{"whole", whole}, {"begin", begin}, {"count", count}, {"step", step}};
}

Strided Window::of(const View& array) const {
  Strided window = array;
  for (int axis = 0; axis < array.shape.rank(); ++axis)
    window = window.sliced(axis, begin[axis], count[axis], step[axis]);
  return window;
}

Value Window::take(const Value& array) const {
  return is_whole() ? array : call("_internal_slice", {array}, attributes());
}

Value Window::embed(const Value& values) const {
  return is_whole() ? values : call("_internal_unslice", {values}, attributes());
}

Value Window::assign(const Value& array, const Value& values) const {
  return call("_internal_assign", {array, values}, attributes());
}

namespace {

struct WindowOperator : Window {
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
};

/// Its one input and its output are the window and the whole.
struct WindowCopy : WindowOperator {
  bool move_channels_last(const Shape& /*data*/) {
    for (Dims* dims : {&whole, &begin, &count, &step}) {
      if (dims->size() > 2) std::rotate(dims->begin() + 1, dims->begin() + 2, dims->end());
    }
    return true;
  }
};

struct TakeWindow : WindowCopy {
  void infer(Inference& io) const {
    io.expect_input(0, whole);
    io.set_output(0, count);
  }
  void run(const KernelCall& call) const { copy_strided(of(call.in[0]), call.out[0]); }
  Value gradient(const Grad& g) const { return embed(g.dy); }
};

struct EmbedWindow : WindowCopy {
  void infer(Inference& io) const {
    io.expect_input(0, count);
    io.set_output(0, whole);
  }
  void run(const KernelCall& call) const {
    fill(call.out[0], 0);
    copy_strided(call.in[0], of(call.out[0]));
  }
  Value gradient(const Grad& g) const { return take(g.dy); }
};

struct AssignWindow : WindowOperator {
  void infer(Inference& io) const {
    io.expect_input(0, whole);
    io.set_output(0, whole);
    require(broadcast_shapes(io.shape(1), count) == Shape(count), "cannot broadcast ", io.shape(1), " to ",
            count);
  }
  void run(const KernelCall& call) const {
    if (call.in[0].data != call.out[0].data) copy(call.in[0], call.out[0]);
    copy_strided(Strided(call.in[1]).broadcast_to(count), of(call.out[0]));
  }
  Values gradient(const Grad& g) const {
    return {assign(g.dy, scalar_like(g.dy, 0)), sum_to(take(g.dy), g.in[1].shape())};
  }
};

const Family family([] {
  declare<TakeWindow>("_internal_slice", "A strided window of the input.").yields(Yield::moved_values);
  declare<EmbedWindow>("_internal_unslice", "Zeros, with the input in a strided window.");
  declare<AssignWindow>("_internal_assign", "The input, with `values` broadcast over a strided window.")
      .inputs({"data", "values"})
      .in_place();
});

}  // namespace
}  // namespace mx
