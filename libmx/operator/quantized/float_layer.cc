#include "float_layer.h"

#include "mx/graph/registry.h"

namespace mx {

void FloatLayer::fields(Fields& f) {
  if (attributes_.empty()) {
    for (Definition::Argument& argument : Registry::get().at(name_).describe()) {
      // BatchNorm lists a calibrated range, which only its quantised form reads.
      if (!argument.type_info.starts_with("NDArray") && !argument.name.ends_with("_calib_range"))
        attributes_.push_back({std::move(argument)});
    }
  }
  for (auto& [argument, value] : attributes_)
    f(argument.name.c_str(), value, argument.doc.c_str()).described_as(argument.type_info.c_str());
}

void FloatLayer::create(const Attributes& changes) {
  Attributes given;
  for (const auto& [argument, value] : attributes_) {
    if (!value.empty()) given.emplace_back(argument.name, value);
  }
  op_ = Registry::get().at(name_).create(with(given, changes));
}

void FloatLayer::infer(Inference& io) const {
  infer_range_shapes(io, operand_count());
  infer_shapes_like(io, *op_);
}

}  // namespace mx
