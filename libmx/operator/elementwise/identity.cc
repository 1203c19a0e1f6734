#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Identity {
  void infer(Inference& io) const { io.same_shape(); }
  Value gradient(const Grad& g) const { return g.dy; }
};

/// Copies, and converts if the output that it is given has another dtype.
struct CopyTo : Identity {
  void infer_dtypes(Inference& io) const {
    if (io.output_dtype(0) == DType::unknown) io.set_output_dtype(0, io.dtype(0));
  }
  void run(const KernelCall& call) const { copy(call.in[0], call.out[0]); }
};

struct Cast : CopyTo {
  bool keeps_integers = false;
  DType dtype = DType::float32;

  void fields(Fields& f) { f("dtype", dtype, "The dtype of the result.").required(); }
  void infer_dtypes(Inference& io) const {
    io.set_output_dtype(0, keeps_integers && !is_floating(io.dtype(0)) ? io.dtype(0) : dtype);
  }
};

struct CastToCommon {
  int num_outputs = 1;
  bool cast_narrow = false;

  void fields(Fields& f) {
    f("num_outputs", num_outputs, "Number of inputs, and of outputs.").required().at_least(1);
    f("cast_narrow", cast_narrow, "Convert to the narrowest of the dtypes, not to the widest.");
  }
  void ports(Ports& p) const {
    p.numbered_outputs(num_outputs);
    p.variadic("data", 0, "Arrays of any shapes.");
    for (int index = 0; index < num_outputs; ++index) p.input(text("data_", index)).unlisted();
  }

  void infer(Inference& io) const {
    for (int index = 0; index < num_outputs; ++index) {
      io.set_output(index, io.partial_input(index));
      io.expect_input(index, io.partial_output(index));
    }
  }

  DType common_of(DType a, DType b) const {
    if (a == DType::unknown || a == b) return b;
    // Neither of the two 16-bit floats holds the other.
    if (size_of(a) == size_of(b)) return cast_narrow ? a : DType::float32;
    return (size_of(a) < size_of(b)) == cast_narrow ? a : b;
  }

  void infer_dtypes(Inference& io) const {
    DType common = DType::unknown;
    for (int index = 0; index < num_outputs; ++index) {
      if (io.dtype(index) == DType::unknown) return;
      if (is_floating(io.dtype(index))) common = common_of(common, io.dtype(index));
    }
    for (int index = 0; index < num_outputs; ++index)
      io.set_output_dtype(index, is_floating(io.dtype(index)) ? common : io.dtype(index));
  }

  Values expand(const Call& c) const {
    Values results;
    for (int index = 0; index < num_outputs; ++index)
      results.push_back(cast(c.in[index], c.out_types[index].dtype));
    return results;
  }
};

struct ScaleGradient {
  double scalar = 1;

  void fields(Fields& f) {
    f("scalar", scalar, "The factor for the gradient.");
    f.ignored("is_int", "boolean, optional, default=1");
  }
  void infer(Inference& io) const { io.same_shape(); }
  Value gradient(const Grad& g) const { return g.dy * scalar; }
};

struct FirstOfTwo {
  void infer(Inference& io) const { io.same_shape(); }
  Value expand(const Call& c) const { return c.in[0]; }
};

const Family family([] {
  declare<Identity>("_copy", "The input, unchanged.").aliases({"identity"}).view().elementwise();
  declare<Identity>("BlockGrad", "The input, unchanged. No gradient flows back through it.")
      .aliases({"stop_gradient", "_sparse_stop_gradient"})
      .view()
      .elementwise()
      .zero_gradient();
  declare<CopyTo>("_copyto", "Copies into the output, converting to its dtype.")
      .aliases({"_npi_copyto"})
      .elementwise();
  declare<Cast>("Cast", "Converts to another dtype. Floats round towards zero when they become integers.")
      .aliases({"cast", "_npi_cast", "_npx_cast"})
      .elementwise()
      .yields(Yield::converted_values);
  declare("amp_cast", "Converts floats to another dtype, and leaves integers as they are.",
          Cast{.keeps_integers = true})
      .elementwise();
  declare<CastToCommon>("amp_multicast", "Converts the floats among several arrays to one of their dtypes.");
  declare<ScaleGradient>("_contrib_gradientmultiplier",
                         "The input, unchanged. The gradient that flows back is scaled.")
      .view()
      .elementwise();
  declare<FirstOfTwo>("_identity_with_attr_like_rhs", "`lhs`, which must have the shape and dtype of `rhs`.")
      .inputs({"lhs", "rhs"});
});

}  // namespace
}  // namespace mx
