#include "rules.h"

#include "mx/common/parse.h"

namespace mx::onnx_file {

const std::string& Layer::word(const char* key) const {
  static const auto* const none = new std::string("None");
  const std::string* const value = find_attribute(op.printed_settings(), key);
  return value == nullptr ? *none : *value;
}

bool Layer::has(const char* key) const { return !is_none(word(key)); }
bool Layer::flag(const char* key) const { return has(key) && parse_bool(word(key)); }
int64_t Layer::integer(const char* key) const { return parse_integer(word(key)); }
double Layer::real(const char* key) const { return parse_real(word(key)); }
Scalar Layer::scalar(const char* key) const { return Scalar::parse(word(key)); }
Dims Layer::integers(const char* key) const { return parse_dims(word(key)); }

void Layer::require_floats() const {
  require(is_floating(in[0].dtype), "ONNX has it only for floats, not for ", in[0].dtype, "; cast its input");
}

Written find_shape(const Written& value, const WrittenList& sources, bool may_leave_one_open) {
  const Shape common = value.common_shape();
  if (std::ranges::count(common, unknown_size) <= (may_leave_one_open ? 1 : 0))
    return integers(value, common);
  const auto find_size = [&](const Dims& sizes) {
    for (const Written& source : sources) {
      for (int axis = 0; axis < source.rank() && sizes[0] != unknown_size; ++axis) {
        if (source.sizes(axis) == sizes) return size_of_axis(source, axis);
      }
    }
    require(std::exchange(may_leave_one_open, false),
            "its result's shape follows from a dynamic axis; give that a size");
    return integers(value, {-1});
  };
  WrittenList sizes;
  for (int axis = 0; axis < common.rank(); ++axis)
    sizes.push_back(common[axis] == unknown_size ? find_size(value.sizes(axis))
                                                 : integers(value, {common[axis]}));
  return concat(sizes, 0);
}

Written Layer::shape_of(const Written& value, bool may_leave_one_open) const {
  WrittenList sources = in;
  sources.insert(sources.end(), model_inputs.begin(), model_inputs.end());
  return find_shape(value, sources, may_leave_one_open);
}

Written Layer::filled(const Scalar& value) const {
  return node("Expand", {number(out[0], value), shape_of(out[0])});
}

}  // namespace mx::onnx_file
