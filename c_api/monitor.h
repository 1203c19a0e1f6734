#pragma once

#include "handles.h"
#include "host.h"
#include "mx/runtime/executor.h"

namespace mx {

/// A monitor that hands each array to `callback` under a new handle; none if that is NULL.
inline Executor::Monitor monitor_for(ExecutorMonitorCallback callback, void* user) {
  if (callback == nullptr) return nullptr;
  return [=](const std::string& name, const NDArray& value) {
    enter_host([&] { callback(name.c_str(), make_handle<NDArray>(value), user); });
  };
}

}  // namespace mx
