#include "exact_convolution.h"

// A convolution and its two adjoints are each linear in both inputs, so the gradients of any one of
// them are the other two.

namespace mx {
namespace {

struct WithBias : ExactConvolution {
  bool has_bias = false;

  void fields(Fields& f) {
    ExactConvolution::fields(f);
    f("has_bias", has_bias, "Whether there is a bias.");
  }
};

struct Convolve : WithBias {
  void ports(Ports& p) const {
    p.input("data");
    p.input("weight");
    p.input("bias").only_if(has_bias);
  }
  void infer(Inference& io) const {
    io.expect_input(0, data_shape());
    io.expect_input(1, weight_shape());
    if (has_bias) io.expect_input(2, {filters});
    io.set_output(0, result_shape());
  }
  template <class T>
  void compute(const KernelCall& call) const {
    convolve(geometry(), call.input<T>(0), call.input<T>(1), has_bias ? call.input<T>(2) : nullptr,
             call.output<T>(0));
  }
  Values gradient(const Grad& g) const {
    return {call("_internal_convolve_to_data", {g.dy, g.in[1]}, settings()),
            call("_internal_convolve_to_weight", {g.x, g.dy}, settings()), sum_to(g.dy, {filters})};
  }
  Value fuse(const Call& c, const Epilogue& epilogue) const {
    return fuse_convolution(*this, false, c.in, epilogue);
  }
};

struct ConvolveToData : WithBias {
  void ports(Ports& p) const {
    p.input("output");
    p.input("weight");
    p.input("bias").only_if(has_bias);
  }
  void infer(Inference& io) const {
    io.expect_input(0, result_shape());
    io.expect_input(1, weight_shape());
    if (has_bias) io.expect_input(2, {channels});
    io.set_output(0, data_shape());
  }
  template <class T>
  void compute(const KernelCall& call) const {
    convolve_to_data(geometry(), call.input<T>(0), call.input<T>(1), has_bias ? call.input<T>(2) : nullptr,
                     call.output<T>(0));
  }
  Values gradient(const Grad& g) const {
    return {call("_internal_convolve", {g.dy, g.in[1]}, settings()),
            call("_internal_convolve_to_weight", {g.dy, g.x}, settings()), sum_to(g.dy, {channels})};
  }
  Value fuse(const Call& c, const Epilogue& epilogue) const {
    return fuse_convolution(*this, true, c.in, epilogue);
  }
};

struct ConvolveToWeight : ExactConvolution {
  void infer(Inference& io) const {
    io.expect_input(0, data_shape());
    io.expect_input(1, result_shape());
    io.set_output(0, weight_shape());
  }
  template <class T>
  void compute(const KernelCall& call) const {
    convolve_to_weight(geometry(), call.input<T>(0), call.input<T>(1), call.output<T>(0));
  }
  Values gradient(const Grad& g) const {
    return {call("_internal_convolve_to_data", {g.in[1], g.dy}, settings()),
            call("_internal_convolve", {g.x, g.dy}, settings())};
  }
};

void declare_exact_convolutions() {
  declare<Convolve>("_internal_convolve", "Convolution of channels-last images.").heavy();
  declare<ConvolveToData>("_internal_convolve_to_data", "The adjoint of convolution in its data.").heavy();
  declare<ConvolveToWeight>("_internal_convolve_to_weight", "The adjoint of convolution in its weight.")
      .inputs({"data", "output"})
      .heavy();
}

const Family family(declare_exact_convolutions);

}  // namespace
}  // namespace mx
