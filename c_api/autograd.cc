#include "mx/autograd/autograd.h"

#include "handles.h"
#include "mx/runtime/allocate.h"

using namespace mx;

int MXAutogradIsRecording(bool* curr) {
  return guard([&] { deref(curr, "curr") = autograd::is_recording(); });
}

int MXAutogradIsTraining(bool* curr) {
  return guard([&] { deref(curr, "curr") = autograd::is_training(); });
}

int MXAutogradSetIsRecording(int is_recording, int* prev) {
  return guard([&] {
    int& previous = deref(prev, "prev");
    previous = static_cast<int>(autograd::set_recording(is_recording != 0));
  });
}

int MXAutogradSetIsTraining(int is_training, int* prev) {
  return guard([&] {
    int& previous = deref(prev, "prev");
    previous = static_cast<int>(autograd::set_training(is_training != 0));
  });
}

int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                            NDArrayHandle* grad_handles) {
  return guard([&] {
    const std::vector<NDArray> variables = unwrap_arrays(var_handles, num_var, "var_handles");
    const std::vector<NDArray> gradients =
        unwrap_arrays(grad_handles, num_var, "grad_handles", Nulls::allowed);
    const std::span<uint32_t> requests = read_list(reqs_array, num_var, "reqs_array");
    for (uint32_t index = 0; index < num_var; ++index) {
      autograd::mark_variable(variables[index], grad_request_from_code(requests[index]), gradients[index]);
    }
  });
}

int MXAutogradComputeGradient(uint32_t num_output, NDArrayHandle* output_handles) {
  return MXAutogradBackward(num_output, output_handles, nullptr, 0);
}

int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles, NDArrayHandle* ograd_handles,
                       int retain_graph) {
  return MXAutogradBackwardEx(num_output, output_handles, ograd_handles, 0, nullptr, retain_graph, 0, 1,
                              nullptr, nullptr);
}

int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles, NDArrayHandle* ograd_handles,
                         uint32_t num_variables, NDArrayHandle* var_handles, int retain_graph,
                         int create_graph, int /*is_train*/, NDArrayHandle** grad_handles,
                         int** grad_stypes) {
  return guard([&] {
    if (num_variables > 0) deref(grad_handles, "grad_handles");
    const Arrays gradients = autograd::backward(
        unwrap_arrays(output_handles, num_output, "output_handles"),
        unwrap_arrays(ograd_handles, ograd_handles == nullptr ? 0 : num_output, "ograd_handles",
                      Nulls::allowed),
        unwrap_arrays(var_handles, num_variables, "var_handles"), {retain_graph != 0, create_graph != 0});
    if (num_variables == 0) return;
    auto& storage = per_thread([] { return std::vector<NDArrayHandle>(); });
    NewHandles made;
    *grad_handles = made.make_arrays(gradients, storage);
    if (grad_stypes != nullptr) *grad_stypes = give_storage_types(storage);
    made.release();
  });
}

int MXAutogradGetSymbol(NDArrayHandle handle, SymbolHandle* out) {
  return guard([&] { give(autograd::recorded_symbol(unwrap<NDArray>(handle, "handle")), out); });
}

int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out) {
  return guard([&] { give(unwrap<NDArray>(handle, "handle").alias(), out); });
}

int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out) {
  return guard([&] {
    const NDArray gradient = autograd::gradient_of(unwrap<NDArray>(handle, "handle"));
    deref(out, "out") = nullptr;
    if (!gradient.is_none()) give(gradient, out);
  });
}

int MXNDArrayGetGradState(NDArrayHandle handle, int* out) {
  return guard([&] {
    deref(out, "out") = static_cast<int>(autograd::has_fresh_gradient(unwrap<NDArray>(handle, "handle")));
  });
}

int MXNDArraySetGradState(NDArrayHandle handle, int state) {
  return guard([&] { autograd::set_fresh_gradient(unwrap<NDArray>(handle, "handle"), state != 0); });
}
