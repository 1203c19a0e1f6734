#include "checked_casts.h"

#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct CastResult {
  DType dtype = DType::int64;

  void fields(Fields& f) { f("dtype", dtype, "The dtype of the result."); }
  void infer(Inference& io) const { io.same_shape(); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, dtype); }
  void run(const KernelCall& call) const { copy_results(call.in[0], call.out[0]); }
  Value gradient(const Grad& g) const { return g.dy; }
};

struct CastIndices {
  std::optional<int64_t> classes;

  void fields(Fields& f) {
    f("classes", classes, "If set, they are labels of this many classes.").at_least(0);
  }
  void infer(Inference& io) const { io.same_shape(); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }
  void run(const KernelCall& call) const {
    if (!classes) {
      require_no_nan(call.in[0], "an index or a length");
      return copy(call.in[0], call.out[0]);
    }
    for_each_as<double>(call.in[0], [&](int64_t index, double label) {
      call.output<int64_t>(0)[index] = class_of(label, *classes);
    });
  }
};

const Family family([] {
  declare<CastResult>("_internal_cast_result", "Converts to a dtype that must hold each value.")
      .elementwise();
  declare<CastIndices>("_internal_cast_indices", "Converts indices or labels to int64, and checks them.")
      .zero_gradient();
});

}  // namespace

Value cast_result(const Value& x, DType dtype) {
  return is_floating(dtype) ? cast(x, dtype) : call("_internal_cast_result", {x}, {{"dtype", dtype}});
}

Value as_indices(const Value& x) { return call("_internal_cast_indices", {x}); }

Value as_labels(const Value& x, int64_t classes) {
  return call("_internal_cast_indices", {x}, {{"classes", classes}});
}

int64_t class_of(double label, int64_t classes) {
  require(label > -1 && std::max(label, 0.0) < static_cast<double>(classes), "label holds ", label,
          ", but data has ", classes, " classes, so labels must be 0 to ", classes - 1);
  return static_cast<int64_t>(label);
}

}  // namespace mx
