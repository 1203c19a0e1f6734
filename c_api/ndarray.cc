#include "handles.h"
#include "host.h"
#include "mx/autograd/autograd.h"
#include "mx/formats/array_file.h"
#include "shapes.h"

using namespace mx;

namespace {

const NDArray& array_of(NDArrayHandle handle) { return unwrap<NDArray>(handle, "handle"); }

template <class Size>
int create(const Size* shape, int64_t ndim, int dev_type, int dev_id, int delay_alloc, int dtype,
           NDArrayHandle* out) {
  return guard([&] {
    const NDArray array({read_dims(shape, ndim, "shape"), dtype_from_code(dtype)},
                        Context::from_codes(dev_type, dev_id));
    array.variable()->set_starts_blank(true);
    if (delay_alloc == 0) array.view();
    give(array, out);
  });
}

template <class Rank, class Size>
int get_shape(NDArrayHandle handle, Rank* out_dim, const Size** out_pdata) {
  return guard([&] {
    auto& storage = per_thread([] { return std::vector<Size>(); });
    const NDArray& array = array_of(handle);
    const Shape shape = array.is_none() ? Shape::unknown() : array.shape();
    deref(out_dim, "out_dim") = std::is_signed_v<Rank> ? rank_to_user(shape) : shape.rank();
    deref(out_pdata, "out_pdata") = give_dims(shape, storage);
  });
}

NDArray reshape_by_codes(const NDArray& array, const Dims& codes, bool reverse) {
  // Plain sizes may cover fewer elements than the array has.
  if (std::ranges::all_of(codes, [](int64_t size) { return size > 0; }))
    return autograd::reshape(array, codes);
  TensorType input = array.type();
  TensorType output;
  const OperatorRef op = Registry::get().at("Reshape").create({{"shape", codes}, {"reverse", reverse}});
  infer_outputs(*op, {&input, 1}, {&output, 1});
  return autograd::reshape(array, output.shape);
}

int give_list(FunctionRef<ArrayList()> load, uint32_t* out_size, NDArrayHandle** out_arr,
              uint32_t* out_name_size, const char*** out_names) {
  return guard([&] {
    auto& handles = per_thread([] { return std::vector<NDArrayHandle>(); });
    auto& names = per_thread([] { return ReturnedTexts(); });
    const ArrayList list = load();
    names.give(list.names, out_name_size, out_names);
    deref(out_size, "out_size") = list.arrays.size();
    NDArrayHandle*& target = deref(out_arr, "out_arr");
    target = give_arrays(list.arrays, handles);
  });
}

ArrayList read_array_list(uint32_t count, NDArrayHandle* args, const char** keys) {
  return {unwrap_arrays(args, count, "args"), read_texts(keys, keys == nullptr ? 0 : count, "keys")};
}

std::string_view read_bytes(const void* data, size_t size, const char* name) {
  return {read_list(static_cast<const char*>(data), static_cast<int64_t>(size), name).data(), size};
}

}  // namespace

int MXNDArrayCreateNone(NDArrayHandle* out) {
  return guard([&] { give(NDArray(), out); });
}

int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                    NDArrayHandle* out) {
  return create(shape, ndim, dev_type, dev_id, delay_alloc, static_cast<int>(DType::float32), out);
}

int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                      int dtype, NDArrayHandle* out) {
  return create(shape, ndim, dev_type, dev_id, delay_alloc, dtype, out);
}

int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id, int delay_alloc, int dtype,
                        NDArrayHandle* out) {
  return create(shape, ndim, dev_type, dev_id, delay_alloc, dtype, out);
}

int MXShallowCopyNDArray(NDArrayHandle src, NDArrayHandle* out) {
  return guard([&] { give(unwrap<NDArray>(src, "src"), out); });
}

int MXNDArrayFree(NDArrayHandle handle) {
  const int status = free_handle<NDArray>(handle);
  return_borrowed_tensors();
  return status;
}

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim, const uint32_t** out_pdata) {
  return get_shape(handle, out_dim, out_pdata);
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata) {
  return get_shape(handle, out_dim, out_pdata);
}

int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata) {
  return get_shape(handle, out_dim, out_pdata);
}

int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype) {
  return guard([&] {
    const NDArray& array = array_of(handle);
    deref(out_dtype, "out_dtype") = static_cast<int>(array.is_none() ? DType::unknown : array.dtype());
  });
}

int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type) {
  return guard([&] {
    const NDArray& array = array_of(handle);
    deref(out_storage_type, "out_storage_type") =
        static_cast<int>(array.is_none() ? StorageType::undefined : array.type().storage);
  });
}

int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id) {
  return guard([&] {
    const NDArray& array = array_of(handle);
    deref(out_dev_type, "out_dev_type") = array.is_none() ? 0 : static_cast<int>(array.context().type);
    deref(out_dev_id, "out_dev_id") = array.is_none() ? 0 : array.context().id;
  });
}

int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata) {
  return guard([&] {
    const NDArray& array = array_of(handle);
    deref(out_pdata, "out_pdata") = array.is_none() ? nullptr : array.expose();
  });
}

int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size) {
  return guard([&] {
    require(data != nullptr || size == 0, "argument data is NULL");
    autograd::overwrite(array_of(handle), [&] { array_of(handle).copy_from_host(data, size); });
  });
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return guard([&] {
    require(data != nullptr || size == 0, "argument data is NULL");
    array_of(handle).copy_to_host(data, size);
  });
}

int MXNDArrayCopyAll(uint32_t count, NDArrayHandle* sources, NDArrayHandle* targets) {
  return guard([&] {
    autograd::copy_all(unwrap_arrays(sources, count, "sources"), unwrap_arrays(targets, count, "targets"));
  });
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return guard([&] { array_of(handle).wait_to_read(); });
}

int MXNDArrayWaitToWrite(NDArrayHandle handle) {
  return guard([&] { array_of(handle).wait_to_write(); });
}

int MXNDArraySlice(NDArrayHandle handle, uint32_t slice_begin, uint32_t slice_end, NDArrayHandle* out) {
  return MXNDArraySlice64(handle, slice_begin, slice_end, out);
}

int MXNDArraySlice64(NDArrayHandle handle, int64_t slice_begin, int64_t slice_end, NDArrayHandle* out) {
  return guard([&] { give(autograd::slice(array_of(handle), slice_begin, slice_end), out); });
}

int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out) {
  return MXNDArrayAt64(handle, idx, out);
}

int MXNDArrayAt64(NDArrayHandle handle, int64_t idx, NDArrayHandle* out) {
  return guard([&] { give(autograd::at(array_of(handle), idx), out); });
}

int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out) {
  return guard([&] { give(reshape_by_codes(array_of(handle), read_dims(dims, ndim, "dims"), false), out); });
}

int MXNDArrayReshape64(NDArrayHandle handle, int ndim, dim_t* dims, bool reverse, NDArrayHandle* out) {
  return guard(
      [&] { give(reshape_by_codes(array_of(handle), read_dims(dims, ndim, "dims"), reverse), out); });
}

int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys) {
  return guard([&] { save_array_list(read_text(fname, "fname"), read_array_list(num_args, args, keys)); });
}

int MXNDArraySaveByEnding(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys) {
  return guard(
      [&] { save_array_list_by_ending(read_text(fname, "fname"), read_array_list(num_args, args, keys)); });
}

int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr, uint32_t* out_name_size,
                  const char*** out_names) {
  return give_list([&] { return load_array_list(read_text(fname, "fname")); }, out_size, out_arr,
                   out_name_size, out_names);
}

int MXNDArrayLoadFromBuffer(const void* ndarray_buffer, size_t size, uint32_t* out_size,
                            NDArrayHandle** out_arr, uint32_t* out_name_size, const char*** out_names) {
  return give_list([&] { return parse_array_list(read_bytes(ndarray_buffer, size, "ndarray_buffer")); },
                   out_size, out_arr, out_name_size, out_names);
}

int MXNDArraySaveRawBytes(NDArrayHandle handle, size_t* out_size, const char** out_buf) {
  return guard([&] {
    auto& bytes = per_thread([] { return std::string(); });
    bytes = array_to_bytes(array_of(handle));
    deref(out_size, "out_size") = bytes.size();
    deref(out_buf, "out_buf") = bytes.data();
  });
}

int MXNDArrayLoadFromRawBytes(const void* buf, size_t size, NDArrayHandle* out) {
  return guard([&] { give(array_from_bytes(read_bytes(buf, size, "buf")), out); });
}
