#include "stacked_rows.h"

#include "mx/autograd/autograd.h"
#include "mx/common/error.h"
#include "mx/graph/registry.h"

namespace mx {

RowReader::RowReader(NDArray data, Shape row_shape)
    : data_(std::move(data)), row_shape_(std::move(row_shape)) {
  const int64_t rows = data_.shape()[0];
  if (!autograd::is_recording() || rows == 0) return;
  const OperatorRef split = Registry::get().at("SliceChannel").create({{"num_outputs", rows}, {"axis", 0}});
  autograd::apply({split, {&data_, 1}}, recorded_);
}

NDArray RowReader::row(int64_t index) const {
  return autograd::reshape(recorded_.empty() ? data_.slice(index, index + 1) : recorded_[index], row_shape_);
}

void StackedRows::add(const NDArray& row) {
  const TensorType type{row.shape().with_inserted(0, capacity_), row.dtype()};
  if (count_ == 0) type_ = type;
  if (type != type_)
    fail("step ", count_, " gives a row of shape ", row.shape(), ", but the first gave ",
         type_.shape.without(0));
  const NDArray part = autograd::reshape(row, row.shape().with_inserted(0, 1));
  if (autograd::is_recording()) {
    recorded_.push_back(part);
  } else {
    if (count_ == 0) whole_ = zeros(type_, context_);
    static const auto* const copy = new OperatorRef(Registry::get().at("_copyto").create({}));
    Arrays target = {whole_.slice(count_, count_ + 1)};
    invoke({*copy, {&part, 1}}, target);
  }
  ++count_;
}

NDArray StackedRows::finish(const TensorType& promised) const {
  if (!whole_.is_none()) return whole_;
  require(count_ > 0 || promised.is_known(), "the shape of an output is unknown, since the body never ran");
  const TensorType& type = count_ > 0 ? type_ : promised;
  std::vector<NDArray> parts = recorded_;
  if (count_ < capacity_ || count_ == 0) {
    const NDArray rest({type.shape.with(0, capacity_ - count_), type.dtype}, context_);
    parts.push_back(autograd::apply("_set_value", {}, {{"src", 0}}, rest));
  }
  return autograd::apply("Concat", parts, {{"dim", 0}});
}

}  // namespace mx
