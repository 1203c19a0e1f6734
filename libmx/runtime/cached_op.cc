#include "mx/runtime/cached_op.h"

#include "mx/autograd/autograd.h"
#include "mx/common/error.h"
#include "watcher.h"

namespace mx {
namespace {

std::vector<bool> weights_among(const Symbol& symbol, const Attributes& flags) {
  Dims indices;
  Fields fields;
  fields("param_indices", indices, "The inputs that are weights.").at_least(0);
  for (const char* name : {"static_alloc", "static_shape", "inline_limit", "forward_bulk_size",
                           "backward_bulk_size", "data_indices", "subgraph", "is_dynamic"}) {
    fields.ignored(name, "string");
  }
  at_place([] { return "CachedOp"; }, [&] { fields.parse(flags); });
  std::vector<bool> is_weight(indices.empty() ? 0 : symbol.variables(InputKind::all).size());
  for (const int64_t index : indices) {
    require(index < std::ssize(is_weight), "CachedOp: param_indices names input ", index, ", but there are ",
            is_weight.size());
    is_weight[index] = true;
  }
  return is_weight;
}

}  // namespace

CachedOp::CachedOp(const Symbol& symbol, const Attributes& flags)
    : program_(std::make_shared<Program>(symbol.deep_copy(), weights_among(symbol, flags))) {}

void CachedOp::call(std::span<const NDArray> inputs, Arrays& outputs) const {
  const Symbol& symbol = program_->symbol();
  if (inputs.size() != program_->input_count()) {
    fail("the CachedOp takes ", program_->input_count(), " inputs (",
         name_list(symbol.variable_names(InputKind::all)), "), but got ", inputs.size());
  }
  require(outputs.empty() || outputs.size() == symbol.outputs.size(), "the CachedOp has ",
          symbol.outputs.size(), " outputs, but got ", outputs.size(), " arrays to write to");
  const Arrays results = watcher_ && watcher_->is_set()
                             ? program_->call_watched(inputs, context_for_call(inputs), *watcher_)
                             : program_->call(inputs);
  outputs.resize(symbol.outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const NDArray& result = results[index];
    outputs[index] =
        outputs[index].is_none() ? result : autograd::apply("_copyto", {&result, 1}, {}, outputs[index]);
  }
}

void CachedOp::set_monitor(Monitor monitor, bool sees_inputs) {
  if (!watcher_) watcher_ = std::make_shared<Watcher>(Watcher::Owner::cached_op);
  watcher_->set(std::move(monitor), sees_inputs);
}

}  // namespace mx
