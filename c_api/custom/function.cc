#include "mx/autograd/function.h"

#include "callback_list.h"

using namespace mx;

int MXCustomFunctionRecord(int num_inputs, NDArrayHandle* inputs, int num_outputs, NDArrayHandle* outputs,
                           MXCallbackList* callbacks) {
  return guard([&] {
    const auto list = std::make_shared<CallbackList>(deref(callbacks, "callbacks"), 2, kCustomFunctionDelete);
    const auto backward = [list](const Arrays& out_grads, const Arrays& in_grads) {
      Arrays all = out_grads;
      for (const NDArray& gradient : in_grads) all.push_back(gradient.alias());
      // MXNet's frontend stops at the first gradient that is not wanted, so all are asked for.
      const std::vector<int> requests(in_grads.size(), MX_GRAD_WRITE);
      std::vector<NDArrayHandle> handles;
      const autograd::ModeScope mode(false, autograd::is_training());
      list->call<CustomFunctionBwdFunc>(kCustomFunctionBackward, "backward",
                                        static_cast<int>(out_grads.size()), static_cast<int>(in_grads.size()),
                                        give_arrays(all, handles), requests.data(),
                                        static_cast<int>(autograd::is_training()));
    };
    autograd::record_function(unwrap_arrays(inputs, num_inputs, "inputs"),
                              unwrap_arrays(outputs, num_outputs, "outputs"), backward);
  });
}
