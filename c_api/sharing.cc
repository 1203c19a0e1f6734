#include <unistd.h>

#include "handles.h"
#include "mx/ndarray/invoke.h"
#include "shapes.h"

using namespace mx;

namespace {

template <class Size>
int attach(int descriptor, const Size* shape, int64_t ndim, int dtype, NDArrayHandle* out) {
  return guard([&] {
    deref(out, "out");
    give(NDArray::attach(descriptor, {read_dims(shape, ndim, "shape"), dtype_from_code(dtype)}), out);
  });
}

}  // namespace

int MXNDArrayGetSharedMemHandle(NDArrayHandle handle, int* shared_pid, int* shared_id) {
  return guard([&] {
    auto& copy = per_thread([] { return NDArray(); });
    const NDArray& array = unwrap<NDArray>(handle, "handle");
    std::optional<int> descriptor = array.share();
    if (!descriptor) {
      copy = invoke("_copyto", {&array, 1}, {},
                    NDArray({array.shape(), array.dtype()}, Context{DeviceType::cpu_shared}));
      descriptor = copy.share();
    }
    deref(shared_pid, "shared_pid") = getpid();
    deref(shared_id, "shared_id") = descriptor.value_or(-1);
  });
}

int MXNDArrayCreateFromSharedMem(int /*shared_pid*/, int shared_id, const uint32_t* shape, uint32_t ndim,
                                 int dtype, NDArrayHandle* out) {
  return attach(shared_id, shape, ndim, dtype, out);
}

int MXNDArrayCreateFromSharedMemEx(int /*shared_pid*/, int shared_id, const int* shape, int ndim, int dtype,
                                   NDArrayHandle* out) {
  return attach(shared_id, shape, ndim, dtype, out);
}
