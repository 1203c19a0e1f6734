#include <array>

#include "handles.h"
#include "mx/autograd/autograd.h"
#include "mx/common/shape_mode.h"

namespace mx {

class PreparedOp {
 public:
  explicit PreparedOp(OperatorRef op) : op_(std::move(op)) {}

  size_t output_count() const { return output_count_; }

  void apply(std::span<const NDArray> inputs, Arrays& outputs) const {
    const auto call = [&](const OperatorRef& op) {
      autograd::apply({op, inputs, autograd::is_training()}, outputs);
    };
    // What attributes mean depends on the shape mode.
    if (is_numpy_shape() == was_numpy_shape_) return call(op_);
    call(op_->definition().create_for(op_->attributes(), inputs.size()));
  }

 private:
  OperatorRef op_;
  size_t output_count_ = op_->visible_outputs();
  bool was_numpy_shape_ = is_numpy_shape();
};

namespace {

NDArrayHandle only_result(PreparedOpHandle handle, NDArrayHandle first, NDArrayHandle second) {
  const PreparedOp& op = unwrap<PreparedOp>(handle, "handle");
  require(op.output_count() == 1, "the operator has ", op.output_count(), " outputs; use MXPreparedOpInvoke");
  const std::array inputs = {unwrap<NDArray>(first, "first"),
                             second == nullptr ? NDArray() : unwrap<NDArray>(second, "second")};
  Arrays outputs;
  op.apply(std::span(inputs).first(second == nullptr ? 1 : 2), outputs);
  return make_handle<NDArray>(std::move(outputs[0]));
}

}  // namespace
}  // namespace mx

using namespace mx;

int MXPreparedOpCreate(OpHandle op, int num_inputs, int num_params, const char** param_keys,
                       const char** param_vals, PreparedOpHandle* out) {
  return guard([&] {
    require(num_inputs >= 0, "num_inputs is negative: ", num_inputs);
    const Definition& definition = unwrap_operator(op, "op");
    give(PreparedOp(definition.create_for(read_attributes(param_keys, param_vals, num_params), num_inputs)),
         out);
  });
}

int MXPreparedOpFree(PreparedOpHandle handle) { return free_handle<PreparedOp>(handle); }

int MXPreparedOpNumOutputs(PreparedOpHandle handle, int* out) {
  return guard(
      [&] { deref(out, "out") = static_cast<int>(unwrap<PreparedOp>(handle, "handle").output_count()); });
}

int MXPreparedOpInvoke(PreparedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                       NDArrayHandle** outputs) {
  return guard([&] {
    const PreparedOp& op = unwrap<PreparedOp>(handle, "handle");
    const std::vector<NDArray> arrays = unwrap_arrays(inputs, num_inputs, "inputs");
    with_outputs(num_outputs, outputs, [&](Arrays& results) { op.apply(arrays, results); });
  });
}

int MXPreparedOpApply(PreparedOpHandle handle, NDArrayHandle first, NDArrayHandle second,
                      NDArrayHandle* out) {
  return guard([&] {
    NDArrayHandle& result = deref(out, "out");
    result = only_result(handle, first, second);
  });
}

NDArrayHandle MXPreparedOpResult(PreparedOpHandle handle, NDArrayHandle first, NDArrayHandle second) {
  NDArrayHandle result = nullptr;
  guard([&] { result = only_result(handle, first, second); });
  return result;
}
