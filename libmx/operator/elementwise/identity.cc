#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Identity {
  void infer(Inference& io) const { io.same_shape(); }
  Value gradient(const Grad& g) const { return g.dy; }
};

/// Copies, and converts if the output that it is given has another dtype.
struct CopyTo {
  void infer(Inference& io) const { io.same_shape(); }
  void infer_dtypes(Inference& io) const {
    if (io.output_dtype(0) == DType::unknown) io.set_output_dtype(0, io.dtype(0));
  }
  void run(const KernelCall& call) const { copy(call.in[0], call.out[0]); }
  Value gradient(const Grad& g) const { return g.dy; }
};

struct Cast {
  DType dtype = DType::float32;

  void fields(Fields& f) { f("dtype", dtype, "The dtype of the result.").required(); }
  void infer(Inference& io) const { io.same_shape(); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  void run(const KernelCall& call) const { copy(call.in[0], call.out[0]); }
  Value gradient(const Grad& g) const { return g.dy; }
};

void declare_identities() {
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
      .elementwise();
}

const Family family(declare_identities);

}  // namespace
}  // namespace mx
