#include <dlfcn.h>

#include <atomic>

#include "handles.h"
#include "host.h"
#include "mx/ndarray/invoke.h"

namespace mx {
namespace {

// These layouts and codes are DLPack's ABI.

enum class Kind : uint8_t {
  signed_integer = 0,
  unsigned_integer = 1,
  floating = 2,
  brain_float = 4,
  boolean = 6
};

constexpr int32_t cpu_device = 1;
constexpr int32_t pinned_cpu_device = 3;

constexpr uint64_t read_only_flag = 1;
constexpr uint64_t copied_flag = 2;

struct Tensor {
  void* data = nullptr;
  int32_t device_type = cpu_device;
  int32_t device_id = 0;
  int32_t rank = 0;
  Kind kind = Kind::floating;
  uint8_t bits = 0;
  uint16_t lanes = 1;
  const int64_t* sizes = nullptr;
  const int64_t* strides = nullptr;
  uint64_t byte_offset = 0;
};

struct ManagedTensor {
  Tensor tensor;
  void* manager = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
};

struct VersionedTensor {
  uint32_t major_version = 1;
  uint32_t minor_version = 0;
  void* manager = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  uint64_t flags = 0;
  Tensor tensor;
};

Kind kind_of_dtype(DType dtype) {
  switch (dtype) {
    case DType::boolean: return Kind::boolean;
    case DType::uint8: return Kind::unsigned_integer;
    case DType::bfloat16: return Kind::brain_float;
    default: return is_floating(dtype) ? Kind::floating : Kind::signed_integer;
  }
}

DType dtype_of_tensor(const Tensor& tensor) {
  require(tensor.lanes == 1, "the tensor has ", tensor.lanes, " lanes in each element, but an array has 1");
  // MXNet's spelling, from before DLPack had a code for it.
  if (tensor.kind == Kind::unsigned_integer && tensor.bits == 1) return DType::boolean;
  for (const DType dtype : all_dtypes) {
    if (kind_of_dtype(dtype) == tensor.kind && 8 * size_of(dtype) == tensor.bits) return dtype;
  }
  fail("no dtype has DLPack's type code ", static_cast<int>(tensor.kind), " and ", tensor.bits, " bits");
}

/// An array that is lent to another library.
template <class Managed>
struct Export {
  explicit Export(const NDArray& source) : array(source.alias()), strides(array.shape().strides()) {
    managed.tensor = {.data = array.expose(),
                      .rank = array.shape().rank(),
                      .kind = kind_of_dtype(array.dtype()),
                      .bits = static_cast<uint8_t>(8 * size_of(array.dtype())),
                      .sizes = array.shape().data(),
                      .strides = strides.data()};
    managed.manager = this;
    managed.deleter = destroy;
  }
  ~Export() { array.end_exposure(); }
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;

  static void destroy(Managed* tensor) { delete static_cast<Export*>(tensor->manager); }

  NDArray array;
  Dims strides;
  Managed managed;
};

template <class Managed>
int export_array(NDArrayHandle handle, void** out_dlpack) {
  return guard([&] {
    void*& target = deref(out_dlpack, "out_dlpack");
    target = &(new Export<Managed>(unwrap<NDArray>(handle, "handle")))->managed;
  });
}

template <class Managed>
void call_deleter(void* dlpack) {
  auto* managed = static_cast<Managed*>(dlpack);
  if (managed != nullptr && managed->deleter != nullptr) enter_host([&] { managed->deleter(managed); });
}

/// A tensor that is borrowed from another library.
struct Loan {
  ManagedTensor copy;
  ManagedTensor* managed = nullptr;
  VersionedTensor* versioned = nullptr;
  Loan* next = nullptr;
};

// A list without a lock, so that a fork cannot leave one held.
std::atomic<Loan*> finished_loans = nullptr;

void finish(Loan* loan) {
  loan->next = finished_loans.load();
  while (!finished_loans.compare_exchange_weak(loan->next, loan)) {
  }
}

TensorType type_of_tensor(const Tensor& tensor) {
  require(tensor.device_type == cpu_device || tensor.device_type == pinned_cpu_device,
          "the tensor is on DLPack's device type ", tensor.device_type, ", but libmx runs on the CPU only");
  require(tensor.rank <= max_rank, "the tensor has ", tensor.rank, " axes; the limit is ", max_rank);
  const auto sizes = read_list(tensor.sizes, tensor.rank, "dlpack's shape");
  const Shape shape(sizes.begin(), sizes.end());
  require(shape.is_known(), "the tensor has the negative shape ", Dims(shape));
  const Dims strides = shape.strides();
  for (int axis = 0; axis < shape.rank() && tensor.strides != nullptr && shape.elements() > 0; ++axis) {
    require(shape[axis] == 1 || tensor.strides[axis] == strides[axis], "the tensor of shape ", shape,
            " has strides ", Dims(tensor.strides, tensor.strides + tensor.rank),
            ", but must be contiguous; copy it first");
  }
  return {shape, dtype_of_tensor(tensor)};
}

// An array of our own must stay ordered with the work that is queued on it.
template <class Managed>
std::optional<NDArray> take_back(Managed& managed) {
  if (managed.deleter != Export<Managed>::destroy) return std::nullopt;
  NDArray array = static_cast<Export<Managed>*>(managed.manager)->array;
  managed.deleter(&managed);
  return array;
}

NDArray array_over(const Tensor& tensor, const std::shared_ptr<Loan>& loan) {
  const TensorType type = type_of_tensor(tensor);
  char* data = tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
  require(reinterpret_cast<uintptr_t>(data) % size_of(type.dtype) == 0,
          "the tensor's memory is not aligned for ", type.dtype, "; copy it first");
  return NDArray::borrow(data, type, loan);
}

NDArray finished_copy_of(const NDArray& array) {
  const NDArray copy = invoke("_copyto", {&array, 1}, {});
  copy.wait_to_read();
  return copy;
}

NDArray import_tensor(ManagedTensor& managed, bool is_transient) {
  if (std::optional<NDArray> own = take_back(managed)) return *std::move(own);
  const std::shared_ptr<Loan> loan(new Loan{managed}, finish);
  NDArray array = array_over(managed.tensor, loan);
  // Only now, since after a failure the caller still owns the tensor.
  loan->managed = is_transient ? &loan->copy : &managed;
  return array;
}

NDArray import_tensor(VersionedTensor& managed) {
  require(managed.major_version == 1, "the tensor is of DLPack ", managed.major_version, ".",
          managed.minor_version, ", but libmx knows version 1");
  if (std::optional<NDArray> own = take_back(managed)) return *std::move(own);
  const std::shared_ptr<Loan> loan(new Loan, finish);
  NDArray array = array_over(managed.tensor, loan);
  if ((managed.flags & read_only_flag) != 0) array = finished_copy_of(array);
  loan->versioned = &managed;
  return array;
}

int give_import(NDArrayHandle* out_handle, FunctionRef<NDArray()> make,
                const char* function = __builtin_FUNCTION()) {
  const auto body = [&] {
    NDArrayHandle& target = deref(out_handle, "out_handle");
    // The handle comes first, since nothing may fail once the tensor is ours.
    auto handle = std::make_unique<Box<NDArray>>(std::in_place);
    handle->value = make();
    target = handle.release();
  };
  return guard(body, function);
}

}  // namespace

void return_borrowed_tensors() noexcept {
  if (finished_loans.load(std::memory_order_relaxed) == nullptr) return;
  for (Loan* next = finished_loans.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Loan> loan(next);
    next = loan->next;
    call_deleter<ManagedTensor>(loan->managed);
    call_deleter<VersionedTensor>(loan->versioned);
  }
}

}  // namespace mx

using namespace mx;

int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack) {
  return export_array<ManagedTensor>(handle, out_dlpack);
}

int MXNDArrayToDLPackVersioned(NDArrayHandle handle, DLManagedTensorVersionedHandle* out_dlpack) {
  return export_array<VersionedTensor>(handle, out_dlpack);
}

int MXNDArrayCopyToDLPackVersioned(NDArrayHandle handle, DLManagedTensorVersionedHandle* out_dlpack) {
  return guard([&] {
    void*& target = deref(out_dlpack, "out_dlpack");
    auto* lent = new Export<VersionedTensor>(finished_copy_of(unwrap<NDArray>(handle, "handle")));
    lent->managed.flags = copied_flag;
    target = &lent->managed;
  });
}

int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out_handle) {
  return MXNDArrayFromDLPackEx(dlpack, false, out_handle);
}

int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle, NDArrayHandle* out_handle) {
  return give_import(out_handle, [&] {
    return import_tensor(deref(static_cast<ManagedTensor*>(dlpack), "dlpack"), transient_handle);
  });
}

int MXNDArrayFromDLPackVersioned(DLManagedTensorVersionedHandle dlpack, NDArrayHandle* out_handle) {
  return give_import(out_handle,
                     [&] { return import_tensor(deref(static_cast<VersionedTensor*>(dlpack), "dlpack")); });
}

int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack) {
  return guard([&] { call_deleter<ManagedTensor>(dlpack); });
}

void MXDLPackDestroyCapsule(void* capsule) {
  // Looked up in the running interpreter, since libmx does not link to Python.
  static const auto is_named =
      reinterpret_cast<int (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_IsValid"));
  static const auto pointer_in =
      reinterpret_cast<void* (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_GetPointer"));
  if (is_named == nullptr || pointer_in == nullptr) return;
  const auto tensor_named = [&](const char* name) {
    return is_named(capsule, name) != 0 ? pointer_in(capsule, name) : nullptr;
  };
  call_deleter<ManagedTensor>(tensor_named("dltensor"));
  call_deleter<VersionedTensor>(tensor_named("dltensor_versioned"));
}
