#include "mx/graph/call.h"

#include "mx/common/error.h"
#include "mx/graph/graph.h"
#include "mx/graph/registry.h"

namespace mx {
namespace {

Values apply_named(Graph& graph, std::string_view name, const Values& inputs, Attributes attributes) {
  const OperatorRef op = Registry::get().at(name).create_for(std::move(attributes), inputs.size());
  return at_place([&] { return name; }, [&] { return graph.apply(op, inputs); });
}

}  // namespace

Values call_all(std::string_view name, const Values& inputs, Attributes attributes) {
  require(!inputs.empty() && inputs[0], name, " was given an empty value");
  return apply_named(inputs[0].graph(), name, inputs, std::move(attributes));
}

Values call_all(const OperatorRef& op, const Values& inputs) {
  require(!inputs.empty() && inputs[0], op->name(), " was given an empty value");
  return at_place([&] { return op->name(); }, [&] { return inputs[0].graph().apply(op, inputs); });
}

Value call(std::string_view name, const Values& inputs, Attributes attributes) {
  return call_all(name, inputs, std::move(attributes))[0];
}

Value full(Graph& graph, const Shape& shape, DType dtype, double value) {
  return apply_named(graph, "_internal_full", {}, {{"shape", shape}, {"dtype", dtype}, {"value", value}})[0];
}

Value zeros_like(const Value& x) { return full(x.graph(), x.shape(), x.dtype(), 0); }

Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : call("Cast", {x}, {{"dtype", dtype}});
}

}  // namespace mx
