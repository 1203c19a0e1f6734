#include "declare_onnx.h"
#include "mx/graph/registry.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

/// A small array that is a part of the graph. Doubles alone could not hold every int64.
struct Literal {
  Dims shape;
  DType dtype = DType::float32;
  Dims integers;
  std::vector<double> reals;
  Content content;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the result.").at_least(0);
    f("dtype", dtype, "The dtype of the result.");
    f("integers", integers, "The elements, unless they are floats.");
    f("reals", reals, "The elements, if they are floats.");
  }

  View listed() const {
    return is_floating(dtype) ? view_of(reals.data(), shape) : view_of(integers.data(), shape);
  }

  void validate() {
    const size_t count = is_floating(dtype) ? reals.size() : integers.size();
    require(std::cmp_equal(count, Shape(shape).elements()), count, " elements do not fill shape ", shape);
    const ScratchView values(shape, dtype);
    copy(listed(), values);
    content = content_of(values);
  }

  void adjust(Traits& traits) const { traits.is_inferred = true; }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  void infer(Inference& io) const {
    infer_dtypes(io);
    io.set_output(0, shape);
    io.set_content(0, content);
  }
  void run(const KernelCall& call) const { std::ranges::copy(*content, call.output<char>(0)); }
};

const Family family([] { declare<Literal>("_internal_constant", "The listed values.").inputs({}); });

}  // namespace

OperatorRef constant_operator(const View& values) {
  Registry::get();  // a file may be read before any operator has been looked up
  Literal literal{values.shape, values.dtype};
  is_floating(values.dtype) ? literal.reals.resize(values.elements())
                            : literal.integers.resize(values.elements());
  copy(values, literal.listed());
  return make_operator(std::move(literal));
}

Value constant(Graph& graph, const View& values) { return graph.apply(constant_operator(values), {})[0]; }

}  // namespace mx
