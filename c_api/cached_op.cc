#include "mx/runtime/cached_op.h"

#include "handles.h"

using namespace mx;

int MXCreateCachedOp(SymbolHandle handle, CachedOpHandle* out) {
  return MXCreateCachedOpEx(handle, 0, nullptr, nullptr, out);
}

int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out) {
  return guard([&] {
    give_new<CachedOp>(out, unwrap<Symbol>(handle, "handle"), read_attributes(keys, vals, num_flags));
  });
}

int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out, bool /*thread_safe*/) {
  return MXCreateCachedOpEx(handle, num_flags, keys, vals, out);
}

int MXFreeCachedOp(CachedOpHandle handle) { return free_handle<CachedOp>(handle); }

int MXCachedOpRegisterOpHook(CachedOpHandle handle, CachedOpMonitorCallback callback, bool monitor_all) {
  const auto relay = [=](const std::string& name, const std::string& op, const NDArray& value) {
    callback(name.c_str(), op.c_str(), make_handle<NDArray>(value));
  };
  return guard([&] {
    unwrap<CachedOp>(handle, "handle")
        .set_monitor(callback == nullptr ? CachedOp::Monitor() : relay, monitor_all);
  });
}

int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                     NDArrayHandle** outputs) {
  return guard([&] {
    CachedOp& op = unwrap<CachedOp>(handle, "handle");
    const std::vector<NDArray> arrays = unwrap_arrays(inputs, num_inputs, "inputs");
    with_outputs(num_outputs, outputs, [&](Arrays& results) { op.call(arrays, results); });
  });
}

int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                       NDArrayHandle** outputs, const int** out_stypes) {
  return with_storage_types(num_outputs, outputs, out_stypes, [&] {
    return MXInvokeCachedOp(handle, num_inputs, inputs, num_outputs, outputs);
  });
}
