#include "mx/autograd/indexing.h"

#include "mx/autograd/autograd.h"
#include "mx/common/error.h"
#include "mx/common/error_kind.h"
#include "mx/common/shape_mode.h"
#include "mx/graph/registry.h"
#include "selection.h"

namespace mx::autograd {
namespace {

NDArray apply_to(std::string_view name, const Arrays& inputs, Attributes attributes,
                 const NDArray& output = {}) {
  return autograd::apply(name, std::span(inputs), std::move(attributes), output);
}

// Reshapes without a copy. Unlike `reshape`, it leaves the result writable while recording.
NDArray with_shape(const NDArray& array, const Shape& shape) {
  if (array.shape() == shape) return array;
  const OperatorRef op = Registry::get().at("_internal_reshape").create({{"shape", shape}});
  Arrays outputs;
  autograd::apply({op, {&array, 1}, is_training(), true}, outputs);
  return outputs[0];
}

NDArray view_from(const NDArray& array, int64_t first, const Shape& shape) {
  const int64_t elements = array.shape().elements();
  if (shape.elements() == elements) return reshape(array, shape);
  return reshape(slice(reshape(array, {elements}), first, first + shape.elements()), shape);
}

// `value` without its extra leading axes of size one. Fails unless it then broadcasts to `target`.
Shape assignable_shape(const Shape& value, const Shape& target) {
  Shape shape = value;
  while (shape.rank() > target.rank() && shape[0] == 1) shape.erase_at(0);
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (shape.rank() > target.rank() ||
      !std::equal(shape.begin(), shape.end(), target.end() - shape.rank(), fits))
    fail(value_error, "cannot assign a value of shape ", value, " to a selection of shape ", target);
  return shape;
}

NDArray broadcast(const NDArray& value, const Shape& shape, const NDArray& output = {}) {
  return apply_to("_internal_broadcast", {value}, {{"shape", shape}}, output);
}

}  // namespace

NDArray get_item(const NDArray& array, std::span<const IndexItem> key) {
  const Selection selection(array.shape(), key);
  const Shape shape = selection.shape().empty() && !is_numpy_shape() ? Shape{1} : selection.shape();
  if (selection.has_arrays()) {
    const auto [gather, indices] = selection.gather();
    return with_shape(apply_to("_internal_gather", {array, indices}, gather.attributes()), shape);
  }
  if (const std::optional<int64_t> first = selection.adjacent_from()) return view_from(array, *first, shape);
  return with_shape(apply_to("_internal_slice", {array}, selection.window().attributes()), shape);
}

void set_item(const NDArray& array, std::span<const IndexItem> key, const NDArray& value) {
  const Selection selection(array.shape(), key);
  NDArray values = with_shape(value, assignable_shape(value.shape(), selection.shape()));
  if (values.dtype() != array.dtype()) values = apply_to("Cast", {values}, {{"dtype", array.dtype()}});

  if (!selection.has_arrays()) {
    const Window& window = selection.window();
    values = with_shape(values, selection.on_window_axes(values.shape()));
    const std::optional<int64_t> first = selection.adjacent_from();
    // A write through a view would be missing from the tape of the array.
    if (window.is_whole() || (first && !is_recording())) {
      broadcast(values, window.count,
                window.is_whole() ? array : view_from(array, first.value_or(0), window.count));
      return;
    }
  }

  // Otherwise the whole array would be copied, to keep the values from being overwritten.
  if (values.overlaps(array)) values = apply_to("_copyto", {values}, {});
  if (!selection.has_arrays()) {
    apply_to("_internal_assign", {array, values}, selection.window().attributes(), array);
    return;
  }
  if (values.shape() != selection.shape()) values = broadcast(values, selection.shape());
  const auto [gather, indices] = selection.gather();
  apply_to("_internal_put", {array, values, indices}, gather.attributes(), array);
}

}  // namespace mx::autograd
