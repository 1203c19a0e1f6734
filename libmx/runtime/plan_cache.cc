#include "plan_cache.h"

#include "mx/common/environment.h"
#include "mx/common/parallel.h"
#include "mx/common/shape_mode.h"
#include "mx/graph/registry.h"

namespace mx {
namespace {

// Convolutions choose their method by the size of their images, so a network has a few compiled forms.
constexpr size_t most_resizables = 12;

}  // namespace

OperatorRef call_operator(const Symbol& symbol) {
  return Registry::get().at("_internal_call").create({}, {std::make_shared<const Symbol>(symbol)});
}

std::string key_of(Types inputs, Types outputs, std::string more) {
  more += static_cast<char>(is_numpy_shape());
  for (const TensorType& input : inputs) append_type_key(more, input, true);
  for (const TensorType& output : outputs) append_type_key(more, output, false);
  return more;
}

PlanCache::PlanCache(TypeInference blank, std::vector<bool> is_weight, const Backend& backend,
                     std::shared_ptr<IdleArenas> idle_arenas)
    : arenas(std::move(idle_arenas)),
      blank_(std::move(blank)),
      op_(call_operator(blank_.symbol())),
      is_weight_(std::move(is_weight)),
      backend_(backend) {}

std::shared_ptr<const Plan> PlanCache::plan_for(Types inputs, Types outputs, const PassOptions& pass) {
  std::string kind = {static_cast<char>(pass.is_training),
                      static_cast<char>(pass.allows_absent_heads && pass.has_gradients())};
  kind += std::to_string(pass.steps_per_task) + ' ' + std::to_string(team_size()) + ' ';
  if (pass.has_gradients()) {
    for (const GradRequest request : pass.requests) kind += static_cast<char>(request);
  }
  const std::string key = key_of(inputs, outputs, std::move(kind));
  return plans_.get(key, [&] {
    const std::lock_guard lock(making_);
    return plans_.get(key, [&] { return make_plan(inputs, outputs, pass); });
  });
}

std::shared_ptr<const Plan> PlanCache::make_plan(Types inputs, Types outputs, const PassOptions& pass) {
  const FreshSettings for_this_graph;
  const CompileOptions options{pass, backend_, is_weight_};
  TypeInference types = blank_.starting_from(inputs, outputs);
  // Gradient rules read sizes, and so does inference that runs from a value's readers back to its maker.
  if (!types.infer_forward()) {
    types.complete();
  } else if (pass.is_inference()) {
    if (auto plan = resized_plan(types, inputs, options)) return plan;
  }
  return specialize(compile(types, options, {}), types, options);
}

std::shared_ptr<const Plan> PlanCache::resized_plan(const TypeInference& types, Types inputs,
                                                    const CompileOptions& options) {
  const auto put_first = [&](const Resizable& used) {
    const ForkDelay delay;
    std::erase_if(resizables_, [&](const Resizable& other) { return other.compiled == used.compiled; });
    resizables_.insert(resizables_.begin(), used);
    if (resizables_.size() > most_resizables) resizables_.pop_back();
  };
  // A copy, since the check for an interrupt may call this segment again.
  for (const Resizable& known : std::vector(resizables_)) {
    if (known.is_numpy_shape != is_numpy_shape()) continue;
    if (auto plan = specialize(*known.compiled, types, options)) {
      put_first(known);
      return plan;
    }
  }
  const auto compiled =
      std::make_shared<const CompiledGraph>(compile(types, options, choose_resizable(inputs)));
  if (!compiled->graph.depends_on_sizes) put_first({compiled, is_numpy_shape()});
  return specialize(*compiled, types, options);
}

// At first, all but the weights. Some of those may be weights under another name, whose sizes the passes
// need, so later only the inputs that have really changed.
std::vector<bool> PlanCache::choose_resizable(Types inputs) {
  const ForkDelay delay;
  if (first_inputs_.empty()) {
    has_varied_.resize(inputs.size());
    first_inputs_.assign(inputs.begin(), inputs.end());
    std::vector<bool> is_data = is_weight_;
    is_data.flip();
    return is_data;
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorType& first = first_inputs_[index];
    const bool differs =
        inputs[index].shape != first.shape || !are_equal(inputs[index].content, first.content);
    if (!is_weight_[index] && differs) has_varied_[index] = true;
  }
  return has_varied_;
}

}  // namespace mx
