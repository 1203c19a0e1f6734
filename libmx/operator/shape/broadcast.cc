#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct ExactBroadcast {
  Dims shape;

  void fields(Fields& f) { f("shape", shape, "Shape of the result.").at_least(0); }
  void infer(Inference& io) const {
    require(broadcast_shapes(io.shape(0), shape) == Shape(shape), "cannot broadcast ", io.shape(0), " to ",
            shape);
    io.set_output(0, shape);
  }
  void run(const KernelCall& call) const {
    copy_strided(Strided(call.in[0]).broadcast_to(shape), call.out[0]);
  }
  Value gradient(const Grad& g) const { return sum_to(g.dy, g.x.shape()); }
};

void declare_broadcasts() {
  declare<ExactBroadcast>("_internal_broadcast", "Broadcasts to a shape by NumPy's rules.");
}

const Family family(declare_broadcasts);

}  // namespace
}  // namespace mx
