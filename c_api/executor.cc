#include "monitor.h"

using namespace mx;

int MXExecutorFree(ExecutorHandle handle) { return free_handle<Executor>(handle); }

int MXExecutorTakeScratch(ExecutorHandle handle, ExecutorHandle other) {
  return guard(
      [&] { unwrap<Executor>(handle, "handle").take_scratch_from(unwrap<Executor>(other, "other")); });
}

int MXExecutorForward(ExecutorHandle handle, int is_train) {
  return guard([&] { unwrap<Executor>(handle, "handle").forward(is_train != 0); });
}

int MXExecutorBackward(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads) {
  return guard([&] {
    unwrap<Executor>(handle, "handle").backward(unwrap_arrays(head_grads, len, "head_grads", Nulls::allowed));
  });
}

int MXExecutorBackwardEx(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads, int /*is_train*/) {
  return MXExecutorBackward(handle, len, head_grads);
}

int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out) {
  return guard([&] {
    auto& storage = per_thread([] { return std::vector<NDArrayHandle>(); });
    const std::vector<NDArray>& outputs = unwrap<Executor>(handle, "handle").outputs();
    deref(out_size, "out_size") = outputs.size();
    NDArrayHandle*& target = deref(out, "out");
    target = give_arrays(outputs, storage);
  });
}

int MXExecutorPrint(ExecutorHandle handle, const char** out_str) {
  return guard(
      [&] { give_text(out_str, "out_str", [&] { return unwrap<Executor>(handle, "handle").describe(); }); });
}

int MXExecutorGetOptimizedSymbol(ExecutorHandle handle, SymbolHandle* out) {
  return guard([&] { give(unwrap<Executor>(handle, "handle").symbol().deep_copy(), out); });
}

int MXExecutorSetMonitorCallback(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                 void* callback_handle) {
  return MXExecutorSetMonitorCallbackEX(handle, callback, callback_handle, false);
}

int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                   void* callback_handle, bool monitor_all) {
  return guard([&] {
    unwrap<Executor>(handle, "handle").set_monitor(monitor_for(callback, callback_handle), monitor_all);
  });
}
