#include "mx/autograd/indexing.h"

#include "handles.h"

using namespace mx;

namespace {

autograd::IndexItem read_item(const MXIndexItem& item) {
  using Reading = autograd::IndexArray::Reading;
  const auto array_as = [&](Reading reading) {
    const NDArray& array = unwrap<NDArray>(item.array, "items");
    return autograd::IndexArray{array, array.dtype() == DType::boolean ? Reading::mask : reading};
  };
  switch (item.kind) {
    case MX_INDEX_INTEGER: return item.begin;
    case MX_INDEX_SLICE: return autograd::Slice{item.begin, item.end, item.step};
    case MX_INDEX_NEW_AXIS: return autograd::NewAxis();
    case MX_INDEX_ELLIPSIS: return autograd::Ellipsis();
    case MX_INDEX_ARRAY: return array_as(Reading::indices);
    case MX_INDEX_MASK: return array_as(Reading::mask);
    case MX_INDEX_UNKNOWN_ARRAY: return array_as(Reading::unknown);
    default: fail("an item has kind ", item.kind, ", which is no MXIndexKind");
  }
}

SmallVector<autograd::IndexItem> read_key(const MXIndexItem* items, int count) {
  SmallVector<autograd::IndexItem> key;
  for (const MXIndexItem& item : read_list(items, count, "items")) key.push_back(read_item(item));
  return key;
}

// Bindings choose the class of their exception by the start of the message.
int guard_indexing(FunctionRef<void()> body) {
  int status = -1;
  guard([&] {
    try {
      body();
      status = 0;
    } catch (const autograd::IndexError& error) {
      set_last_error(error.what(), "IndexError: ");
    } catch (const autograd::ValueError& error) {
      set_last_error(error.what(), "ValueError: ");
    }
  });
  return status;
}

}  // namespace

int MXNDArrayIndex(NDArrayHandle handle, int num_items, const MXIndexItem* items, NDArrayHandle* out) {
  return guard_indexing(
      [&] { give(autograd::get_item(unwrap<NDArray>(handle, "handle"), read_key(items, num_items)), out); });
}

int MXNDArraySetIndex(NDArrayHandle handle, int num_items, const MXIndexItem* items, NDArrayHandle value) {
  return guard_indexing([&] {
    autograd::set_item(unwrap<NDArray>(handle, "handle"), read_key(items, num_items),
                       unwrap<NDArray>(value, "value"));
  });
}
