#include "floating.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

struct CountSketch {
  int out_dim = 1;

  void fields(Fields& f) {
    f("out_dim", out_dim, "Size of the result's last axis.").required().at_least(1);
    f.ignored("processing_batch_size", "int, optional, default='32'");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("h", "(1, size): where each entry of the last axis goes.").usually_same_dtype();
    p.input("s", "(1, size): its sign. It gets no gradient.");
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape_of_at_least(0, 1);
    for (const int table : {1, 2}) io.expect_input(table, {1, data.back()});
    io.set_output(0, data.with(data.rank() - 1, out_dim));
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value expand(const Call& c) const {
    const Shape& shape = c.out_types[0].shape;
    const int64_t size = c.in[0].shape().back();
    const Value terms = c.in[0] * reshape(stop_gradient(c.in[2]), {size});
    return Gather::slices(shape, shape.rank() - 1, size).add(terms, c.in[1], shape);
  }
};

const Family family([] {
  declare<CountSketch>("_contrib_count_sketch", "Adds `data[..., i] * s[0, i]` to `output[..., h[0, i]]`.");
});

}  // namespace
}  // namespace mx
