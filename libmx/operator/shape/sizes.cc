#include "mx/operator/declare.h"

namespace mx {
namespace {

/// Reports the shape of its input, or the number of elements.
struct ReportSizes {
  bool is_total = false;

  Dims of(const Shape& shape) const { return is_total ? Dims{shape.elements()} : Dims(shape); }

  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }
  void infer(Inference& io) const {
    if (io.partial_input(0).has_rank()) io.set_output(0, {std::ssize(of(io.partial_input(0)))});
  }
  void run(const KernelCall& call) const { std::ranges::copy(of(call.in[0].shape), call.output<int64_t>(0)); }
};

const Family family([] {
  declare<ReportSizes>("shape_array", "The shape of the input, as int64.")
      .aliases({"_npx_shape_array"})
      .zero_gradient();
  declare("size_array", "The number of elements of the input, as int64.", ReportSizes{.is_total = true})
      .zero_gradient();
});

}  // namespace
}  // namespace mx
