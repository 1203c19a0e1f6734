#include "convolve.h"

// A convolution and its two adjoints are each linear in both inputs, so the gradients of any one of
// them are the other two.

namespace mx {
namespace {

double multiply_adds_of(const Shape& results, const Shape& weight) {
  return static_cast<double>(results.elements()) * static_cast<double>(weight.without(0).elements());
}

FilterWindow fitted_to(FilterWindow window, const Value& images) {
  window.fit_to(images.shape());
  return window;
}

struct ConvolveToWeight : FilterWindow {
  void infer(Inference& io) const {
    const Shape& data = images_at(io, 0);
    const int64_t filters = images_at(io, 1).back();
    require(data.back() % groups == 0 && filters % groups == 0, "groups must divide channels and filters");
    io.expect_input(1, results_of(over(data), filters));
    io.set_output(0, join({filters, data.back() / groups}, kernel));
  }
  double multiply_adds(Types in, Types out) const { return multiply_adds_of(in[1].shape, out[0].shape); }

  template <class T>
  void compute(const KernelCall& call) const {
    convolve_to_weight(geometry(over(call.in[0].shape), call.out[0].shape), call.input<T>(0),
                       call.input<T>(1), call.output<T>(0));
  }
  Values gradient(const Grad& g) const {
    return {convolve_to_data(fitted_to(*this, g.x), {g.in[1], g.dy}), convolve(*this, {g.x, g.dy})};
  }
};

struct WithWeight : FilterWindow {
  bool has_bias = false;

  void fields(Fields& f) {
    FilterWindow::fields(f);
    f("has_bias", has_bias, "Whether there is a bias.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("weight");
    p.input("bias").only_if(has_bias);
  }

  const Shape& weight_in(Inference& io) const {
    io.expect_input(1, join(Shape::of_rank(2), kernel));
    require(io.shape(1)[0] % groups == 0, "groups must divide the filters");
    return io.shape(1);
  }
  void infer_between(Inference& io, const Shape& source, const Shape& target) const {
    io.expect_input(0, source);
    if (has_bias) io.expect_input(2, {target.back()});
    io.set_output(0, target);
  }
  template <class T>
  const T* bias(const KernelCall& call) const {
    return has_bias ? call.input<T>(2) : nullptr;
  }
};

struct Convolve : WithWeight {
  void infer(Inference& io) const {
    const ConvolutionGeometry sizes = geometry(over(images_at(io, 0)), weight_in(io));
    infer_between(io, images_under(sizes.window, sizes.channels), results_of(sizes.window, sizes.filters));
  }
  double multiply_adds(Types in, Types out) const { return multiply_adds_of(out[0].shape, in[1].shape); }

  template <class T>
  void compute(const KernelCall& call) const {
    convolve(geometry(over(call.in[0].shape), call.in[1].shape), call.input<T>(0), call.input<T>(1),
             bias<T>(call), call.output<T>(0));
  }
  Values gradient(const Grad& g) const {
    return {convolve_to_data(fitted_to(*this, g.x), {g.dy, g.in[1]}),
            call(ConvolveToWeight{*this}, {g.x, g.dy}), sum_to(g.dy, {g.dy.shape().back()})};
  }
  Value fuse(const Call& c, const Epilogue& epilogue) const {
    return fuse_convolution(*this, false, c.in, epilogue);
  }
};

struct ConvolveToData : WithWeight {
  void infer(Inference& io) const {
    const ConvolutionGeometry sizes = geometry(giving(images_at(io, 0)), weight_in(io));
    infer_between(io, results_of(sizes.window, sizes.filters), images_under(sizes.window, sizes.channels));
  }
  double multiply_adds(Types in, Types /*out*/) const { return multiply_adds_of(in[0].shape, in[1].shape); }

  template <class T>
  void compute(const KernelCall& call) const {
    convolve_to_data(geometry(giving(call.in[0].shape), call.in[1].shape), call.input<T>(0), call.input<T>(1),
                     bias<T>(call), call.output<T>(0));
  }
  Values gradient(const Grad& g) const {
    return {convolve(*this, {g.dy, g.in[1]}), call(ConvolveToWeight{*this}, {g.dy, g.x}),
            sum_to(g.dy, {g.dy.shape().back()})};
  }
  Value fuse(const Call& c, const Epilogue& epilogue) const {
    return fuse_convolution(*this, true, c.in, epilogue);
  }
};

const Family family([] {
  declare<Convolve>("_internal_convolve", "Convolution of channels-last images.").heavy();
  declare<ConvolveToData>("_internal_convolve_to_data", "The adjoint of convolution in its data.").heavy();
  declare<ConvolveToWeight>("_internal_convolve_to_weight", "The adjoint of convolution in its weight.")
      .inputs({"data", "output"})
      .heavy();
});

}  // namespace

void FilterWindow::fields(Fields& f) {
  PaddedWindow::fields(f);
  f("groups", groups, "Number of independent groups of channels.").at_least(1);
}

ConvolutionGeometry FilterWindow::geometry(const SlidingWindow& window, const Shape& weight) const {
  return {window, checked_product(weight[1], groups), weight[0], groups};
}

Value convolve(const FilterWindow& window, const Values& inputs) {
  return call(Convolve{{window, inputs.size() > 2}}, inputs);
}

const FilterWindow* window_of_convolution(const Operator& op) { return settings_of<Convolve>(op); }

Value convolve_to_data(const FilterWindow& window, const Values& inputs) {
  return call(ConvolveToData{{window, inputs.size() > 2}}, inputs);
}

}  // namespace mx
