#include "mx/autograd/indexing.h"

#include "handles.h"

using namespace mx;

namespace {

autograd::IndexItem read_item(const MXIndexItem& item) {
  switch (item.kind) {
    case MX_INDEX_INTEGER: return item.begin;
    case MX_INDEX_SLICE: return autograd::Slice{item.begin, item.end, item.step};
    case MX_INDEX_NEW_AXIS: return autograd::NewAxis();
    case MX_INDEX_ELLIPSIS: return autograd::Ellipsis();
    case MX_INDEX_ARRAY: return unwrap<NDArray>(item.array, "items");
    default: fail("an item has kind ", item.kind, ", which is no MXIndexKind");
  }
}

SmallVector<autograd::IndexItem> read_key(const MXIndexItem* items, int count) {
  SmallVector<autograd::IndexItem> key;
  for (const MXIndexItem& item : read_list(items, count, "items")) key.push_back(read_item(item));
  return key;
}

}  // namespace

int MXNDArrayIndex(NDArrayHandle handle, int num_items, const MXIndexItem* items, NDArrayHandle* out) {
  return guard(
      [&] { give(autograd::get_item(unwrap<NDArray>(handle, "handle"), read_key(items, num_items)), out); });
}

int MXNDArraySetIndex(NDArrayHandle handle, int num_items, const MXIndexItem* items, NDArrayHandle value) {
  return guard([&] {
    autograd::set_item(unwrap<NDArray>(handle, "handle"), read_key(items, num_items),
                       unwrap<NDArray>(value, "value"));
  });
}

int MXNDArrayGetMeaning(NDArrayHandle handle, int* out) {
  return guard([&] { deref(out, "out") = static_cast<int>(unwrap<NDArray>(handle, "handle").meaning()); });
}

int MXNDArraySetMeaning(NDArrayHandle handle, int meaning) {
  return guard([&] {
    const NDArray& array = unwrap<NDArray>(handle, "handle");
    require(meaning >= MX_MEANING_UNKNOWN && meaning <= MX_MEANING_INTEGERS, meaning, " is no MXMeaning");
    array.set_meaning(static_cast<Meaning>(meaning));
  });
}
