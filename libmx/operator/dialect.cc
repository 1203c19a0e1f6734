#include "dialect.h"

#include "mx/graph/graph.h"

namespace mx {
namespace {

struct Formula {
  Value (*body)(const Call&) = nullptr;
  ResultDType rule = nullptr;

  DType result_dtype(DTypes inputs) const { return rule(inputs); }
  Value expand(const Call& c) const { return body(c); }
};

}  // namespace

DType promote(DType a, DType b) {
  if (a == DType::unknown || b == DType::unknown) return DType::unknown;
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  // Neither of int8 and uint8 holds the other, and likewise for the 16-bit floats.
  if (size_of(a) == size_of(b)) return is_floating(a) ? DType::float32 : DType::int32;
  return size_of(a) > size_of(b) ? a : b;
}

DType common_dtype(DTypes inputs) {
  DType common = DType::boolean;
  for (const DType dtype : inputs) common = promote(common, dtype);
  return common;
}

DType floating_dtype(DTypes inputs) {
  const DType common = common_dtype(inputs);
  return common == DType::unknown || is_floating(common) ? common : DType::float32;
}

DType boolean_dtype(DTypes /*inputs*/) { return DType::boolean; }

DType int64_dtype(DTypes /*inputs*/) { return DType::int64; }

SmallVector<DType> dtypes_of(const Values& values) {
  SmallVector<DType> dtypes;
  for (const Value& value : values) dtypes.push_back(value.dtype());
  return dtypes;
}

Values cast_all(Values values, DType dtype) {
  for (Value& value : values) value = cast(value, dtype);
  return values;
}

Values promoted(const Values& values) { return cast_all(values, common_dtype(dtypes_of(values))); }

void infer_result_dtype(Inference& io, FunctionRef<DType(DTypes)> rule) {
  SmallVector<DType> inputs;
  DType known = DType::boolean;
  for (int input = 0; input < io.input_count(); ++input) {
    inputs.push_back(io.dtype(input));
    if (io.dtype(input) != DType::unknown) known = promote(known, io.dtype(input));
  }
  // So a weight gets the dtype of the data that it meets.
  const DType assumed = is_floating(known) || rule(inputs) != DType::unknown ? known : io.output_dtype(0);
  for (int input = 0; input < io.input_count() && is_floating(assumed); ++input) {
    if (inputs[input] == DType::unknown) io.expect_dtype(input, inputs[input] = assumed);
  }
  const DType result = rule(inputs);
  for (int output = 0; output < io.output_count(); ++output) io.set_output_dtype(output, result);
}

void infer_by_expanding(Inference& io, FunctionRef<Values(const Call&)> expand) {
  for (int input = 0; input < io.input_count(); ++input) {
    if (!io.partial_input(input).is_known()) return;
  }
  Graph graph(false);
  Values inputs;
  for (int input = 0; input < io.input_count(); ++input) {
    const DType dtype = io.dtype(input) == DType::unknown ? DType::float32 : io.dtype(input);
    inputs.push_back(graph.add_input({io.shape(input), dtype}));
  }
  const Values results = expand({graph, {}, inputs, {graph, {}}, false});
  for (int output = 0; output < io.output_count(); ++output) io.set_output(output, results[output].shape());
}

Declaration formula(const char* name, const char* doc, Value (*expand)(const Call&), ResultDType rule) {
  return dialect(name, doc, Formula{expand, rule});
}

}  // namespace mx
