#include "creating.h"
#include "mx/graph/scalar.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

struct Fill : Creating {
  Scalar value = 0;
  bool value_is_setting = false;
  Shape shape = Shape::unknown();

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result. Sizes left unknown are inferred from how it is used.");
    result_fields(f);
    if (value_is_setting) f("value", value, "The value of every element.").required();
  }
  void infer(Inference& io) const { io.set_output(0, shape); }
  void infer_dtypes(Inference& io) const {
    io.set_output_dtype(0, dtype);
    value.require_fit(dtype, "value");
  }
  void run(const KernelCall& call) const { value.fill(call.out[0]); }
};

struct UntypedZeros {
  Shape shape = Shape::unknown();
  std::optional<Context> context;
  int dtype_code = -1;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result. Sizes left unknown are inferred from how it is used.");
    f("ctx", context, "Device of the result, such as cpu(0).");
    f("dtype", dtype_code, "The code of the dtype, or -1 to infer it from how the result is used.");
  }
  void infer(Inference& io) const { io.set_output(0, shape); }
  void infer_dtypes(Inference& io) const {
    if (dtype_code != -1) io.set_output_dtype(0, dtype_from_code(dtype_code));
  }
  void run(const KernelCall& call) const { fill(call.out[0], 0); }
};

/// A Fill whose shape is exact in either shape mode.
struct ExactFill {
  Dims shape;
  DType dtype = DType::float32;
  Scalar value = 0;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result.").at_least(0);
    f("dtype", dtype, "The dtype of the result.");
    f("value", value, "The value of every element.");
  }
  void infer(Inference& io) const { io.set_output(0, shape); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  void run(const KernelCall& call) const { value.fill(call.out[0]); }
};

struct SetValue {
  Scalar value = 0;

  void fields(Fields& f) { f("src", value, "The value of every element.").required(); }
  void infer(Inference& /*io*/) const {}
  void infer_dtypes(Inference& io) const { value.require_fit(io.output_dtype(0), "the value"); }
  void run(const KernelCall& call) const { value.fill(call.out[0]); }
};

struct FillLike {
  double value = 0;

  void infer(Inference& io) const { io.same_shape(); }
  Value expand(const Call& c) const {
    if (value == 0 && c.in[0].type().storage != StorageType::dense) return call("_internal_zeros_like", c.in);
    return full(c.graph, c.in[0].shape(), c.in[0].dtype(), value);
  }
};

const Family family([] {
  declare("_zeros", "An array of zeros.", Fill{.value = 0}).inputs({});
  declare("_ones", "An array of ones.", Fill{.value = 1}).inputs({});
  declare("_full", "An array with one value throughout.", Fill{.value_is_setting = true})
      .aliases({"_npi_full"})
      .inputs({});
  declare<UntypedZeros>("_zeros_without_dtype", "An array of zeros whose dtype may be left to inference.")
      .inputs({});
  declare<ExactFill>("_internal_full", "An array with one value throughout.").inputs({});
  declare<SetValue>("_set_value", "Sets every element of the output that it is given.").inputs({});
  declare("zeros_like", "Zeros with the shape and dtype of the input.", FillLike{0})
      .aliases({"_sparse_zeros_like"});
  declare("ones_like", "Ones with the shape and dtype of the input.", FillLike{1});
});

}  // namespace
}  // namespace mx
