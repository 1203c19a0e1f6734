#include "mx/ndarray/sparse.h"

#include "handles.h"
#include "mx/autograd/autograd.h"
#include "shapes.h"

using namespace mx;

namespace {

template <class Size>
int create_sparse(int storage_type, const Size* shape, int64_t ndim, int dev_type, int dev_id, int dtype,
                  uint32_t num_aux, const int* aux_type, NDArrayHandle* out) {
  return guard([&] {
    const StorageType storage = storage_from_code(storage_type);
    require(std::cmp_equal(num_aux, index_part_count(storage)), "an array of storage type ", name_of(storage),
            " has ", index_part_count(storage), " index arrays, not ", num_aux);
    for (const int code : read_list(aux_type, num_aux, "aux_type"))
      require(dtype_from_code(code) == DType::int64, "indices must be int64, not ", dtype_from_code(code));
    give(NDArray({read_dims(shape, ndim, "shape"), dtype_from_code(dtype), storage},
                 Context::from_codes(dev_type, dev_id)),
         out);
  });
}

}  // namespace

int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                            int /*delay_alloc*/, int dtype, uint32_t num_aux, int* aux_type,
                            uint32_t* /*aux_ndims*/, const uint32_t* /*aux_shape*/, NDArrayHandle* out) {
  return create_sparse(storage_type, shape, ndim, dev_type, dev_id, dtype, num_aux, aux_type, out);
}

int MXNDArrayCreateSparseEx64(int storage_type, const int64_t* shape, int ndim, int dev_type, int dev_id,
                              int /*delay_alloc*/, int dtype, uint32_t num_aux, int* aux_type,
                              int* /*aux_ndims*/, const int64_t* /*aux_shape*/, NDArrayHandle* out) {
  return create_sparse(storage_type, shape, ndim, dev_type, dev_id, dtype, num_aux, aux_type, out);
}

int MXNDArrayGetAuxType(NDArrayHandle handle, uint32_t i, int* out_type) {
  return guard([&] {
    check_part(unwrap<NDArray>(handle, "handle"), i);
    deref(out_type, "out_type") = static_cast<int>(DType::int64);
  });
}

int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out) {
  return guard([&] { give(get_part(unwrap<NDArray>(handle, "handle"), i), out); });
}

int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out) {
  return guard([&] { give(get_part(unwrap<NDArray>(handle, "handle"), values_part), out); });
}

int MXNDArraySyncCopyFromNDArray(NDArrayHandle handle_dst, NDArrayHandle handle_src, int i) {
  return guard([&] {
    const NDArray& target = unwrap<NDArray>(handle_dst, "handle_dst");
    autograd::overwrite(target, [&] { copy_part(unwrap<NDArray>(handle_src, "handle_src"), target, i); });
  });
}

int MXNDArraySyncCheckFormat(NDArrayHandle handle, bool full_check) {
  return guard([&] { check_format(unwrap<NDArray>(handle, "handle"), full_check); });
}
