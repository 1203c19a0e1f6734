#include "checked_casts.h"
#include "elementwise.h"
#include "floating.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

struct Regression {
  enum class Kind : uint8_t { linear, logistic, absolute };

  Kind kind = Kind::linear;
  float grad_scale = 1;

  void fields(Fields& f) {
    f("grad_scale", grad_scale,
      "Multiplies the gradient, which is also divided by the values in one sample.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("label", "The targets, as many for each sample as the data has.").usually_same_dtype();
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.shape(0);
    const Shape& label = io.partial_input(1);
    const bool fits = label.is_known() && !label.empty() && !data.empty() && label[0] == data[0] &&
                      label.elements() == data.elements();
    if (!fits)
      io.expect_input(1, data.rank() == 2 && data[1] == 1 && label.rank() != 2 ? Shape{data[0]} : data);
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  void run(const KernelCall& call) const {
    if (kind != Kind::logistic) return copy(call.in[0], call.out[0]);
    map_elements(element_loops<1>([](auto x) { return math::sigmoid(x); }), call.in.first(1), call.out[0],
                 call.out[0].dtype);
  }

  // Not from the output: a second derivative would then pass through this rule again.
  Value gradient(const Grad& g) const {
    const Shape& shape = g.x.shape();
    const Value prediction = kind == Kind::logistic ? call("sigmoid", {g.x}) : g.x;
    const Value error = prediction - cast(reshape(g.in[1], shape), g.x.dtype());
    const auto per_sample = static_cast<double>(shape.product(1, shape.rank()));
    return (kind == Kind::absolute ? call("sign", {error}) : error) * (grad_scale / per_sample);
  }
};

struct SupportVectors {
  float margin = 1;
  float coefficient = 1;
  bool use_linear = false;

  void fields(Fields& f) {
    f("margin", margin, "The label's score should be above this, and all others below its negative.");
    f("regularization_coefficient", coefficient, "Multiplies the gradient.");
    f("use_linear", use_linear, "Penalise each shortfall itself, not its square.");
  }
  void ports(Ports& p) const {
    p.input("data", "Scores, with the classes on the last axis.");
    p.input("label", "Class numbers.").usually_same_dtype();
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.shape_of_at_least(0, 2, "(batch, ..., class)");
    io.expect_input(1, data.without(data.rank() - 1));
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }
  void run(const KernelCall& call) const { copy(call.in[0], call.out[0]); }

  Value gradient(const Grad& g) const {
    if (g.x.shape().back() == 0) return {};
    const Value side =
        call("one_hot", {as_labels(g.in[1], g.x.shape().back())},
             {{"depth", g.x.shape().back()}, {"on_value", -1}, {"off_value", 1}, {"dtype", g.x.dtype()}});
    const Value shortfall = margin + (side * g.x);
    return coefficient * side * (use_linear ? shortfall > 0 : 2 * call("relu", {shortfall}));
  }
};

struct MakeLoss {
  enum class Normalization : uint8_t { null, batch, valid };

  float grad_scale = 1;
  float valid_thresh = 0;
  Normalization normalization = Normalization::null;

  void fields(Fields& f) {
    f("grad_scale", grad_scale, "The gradient of each element.");
    f("valid_thresh", valid_thresh, "Elements above this are valid.");
    f.choice("normalization", normalization, {"null", "batch", "valid"},
             "Divide the gradient by nothing, by the batch size, or by the number of valid elements.");
  }
  void infer(Inference& io) const { io.same_shape(); }

  Value gradient(const Grad& g) const {
    const Shape& shape = g.x.shape();
    if (normalization == Normalization::valid) {
      const Value valid = sum_to(as_floating(g.x > valid_thresh), {});
      return broadcast_to(grad_scale / (valid + equal(valid, 0)), shape);
    }
    const int64_t batch = normalization == Normalization::batch && !shape.empty() ? shape[0] : 1;
    return full(g.x.graph(), shape, g.x.dtype(), grad_scale / static_cast<double>(batch));
  }
};

struct PlainLoss {
  void ports(Ports& p) const {
    p.input("data");
    p.output("loss");
  }
  void infer(Inference& io) const { io.same_shape(); }
  Value gradient(const Grad& g) const { return full(g.x.graph(), g.x.shape(), g.x.dtype(), 1); }
};

const Family family([] {
  using Kind = Regression::Kind;
  const auto regression = [](const char* name, const char* doc, Kind kind) {
    declare(name, doc, Regression{kind}).aliases({text("_sparse_", name).c_str()}).loss_head().in_place();
  };
  regression("LinearRegressionOutput", "The data, unchanged. Its gradient is that of half the squared error.",
             Kind::linear);
  regression("LogisticRegressionOutput",
             "The sigmoid of the data. Its gradient is that of the binary cross-entropy.", Kind::logistic);
  regression("MAERegressionOutput", "The data, unchanged. Its gradient is that of the absolute error.",
             Kind::absolute);
  declare<SupportVectors>("SVMOutput",
                          "The data, unchanged. Its gradient is that of a one-against-all hinge loss.")
      .loss_head()
      .in_place();
  declare<MakeLoss>("MakeLoss", "The data, unchanged, as a loss: its gradient is a constant.")
      .view()
      .loss_head();
  declare<PlainLoss>("make_loss", "The data, unchanged, as a loss: its gradient is 1.")
      .aliases({"_sparse_make_loss"})
      .view()
      .loss_head();
});

}  // namespace
}  // namespace mx
