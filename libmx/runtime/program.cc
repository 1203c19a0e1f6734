#include "mx/runtime/program.h"

#include <unordered_set>

#include "mx/autograd/tape.h"
#include "mx/common/error.h"
#include "mx/compiler/lower.h"
#include "mx/compiler/storage_types.h"
#include "mx/ndarray/sparse.h"
#include "mx/storage/shared_memory.h"
#include "plan_cache.h"
#include "segment.h"
#include "watcher.h"

namespace mx {
namespace {

std::vector<bool> find_parameters(const Topology& topology) {
  std::vector<bool> is_data(topology.nodes().size());
  for (const NodeRef& node : topology.nodes()) {
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      if (!node->op->inputs()[input].is_parameter) is_data[topology.index(*node->inputs[input].node)] = true;
    }
  }
  std::vector<bool> is_parameter;
  for (const NodeRef& variable : topology.variables(InputKind::all))
    is_parameter.push_back(!is_data[topology.index(*variable)] || variable->attributes.contains(weight_tag));
  return is_parameter;
}

// For each node. Literals count as weights.
std::vector<bool> find_made_of_weights(const Topology& topology, const std::vector<bool>& is_weight) {
  std::vector<bool> found;
  auto next_flag = is_weight.begin();
  for (const NodeRef& node : topology.nodes()) {
    const auto is_found = [&](const Entry& input) -> bool { return found[topology.index(*input.node)]; };
    found.push_back(node->is_variable()
                        ? *next_flag++
                        : !is_host_call(*node->op) && std::ranges::all_of(node->inputs, is_found));
  }
  return found;
}

bool any_operator(const Topology& topology, bool (*holds)(const Operator&)) {
  return std::ranges::any_of(topology.nodes(),
                             [&](const NodeRef& node) { return !node->is_variable() && holds(*node->op); });
}

bool has_loss_head(const Operator& op) {
  const auto is_in_body = [](const auto& body) { return any_operator(Topology(*body), has_loss_head); };
  return op.traits().is_loss_head || std::ranges::any_of(op.subgraphs(), is_in_body);
}

class StateCopies {
 public:
  NDArray add(const NDArray& state) {
    const NDArray copy = autograd::apply("_copyto", {&state, 1});
    copies_.emplace_back(state, copy, copy.version());
    return copy;
  }

  /// Updates the states whose copies have been written to.
  void write_back() const {
    for (const auto& [state, copy, version] : copies_) {
      if (copy.version() != version) invoke("_copyto", {&copy, 1}, {}, state);
    }
  }

 private:
  std::vector<std::tuple<NDArray, NDArray, uint64_t>> copies_;
};

Arrays run_segment(const Segment& segment, const Arrays& operands, Context context, Types output_types) {
  if (segment.kernels) return segment.kernels->call(operands, context, output_types);
  const Node& node = *segment.host_call;
  Arrays results(node.output_count());
  if (segment.bodies.empty()) {
    if (operands.empty() && output_types[0].is_known()) results[0] = NDArray(output_types[0], context);
    at_place([&] { return node.name; },
             [&] { autograd::apply({node.op, operands, autograd::is_training()}, results); });
    return results;
  }
  const auto run = [&] { results = run_bodies(*node.op, segment.bodies, operands, context); };
  at_place([&] { return node.place(); }, [&] { autograd::record_call(node.op, operands, results, run); });
  return results;
}

}  // namespace

Context context_for_call(std::span<const NDArray> inputs) {
  return inputs.empty() ? Context() : context_for_results(inputs[0].context());
}

std::vector<TensorType> types_of(std::span<const NDArray> arrays) {
  std::vector<TensorType> types;
  types.reserve(arrays.size());
  for (const NDArray& array : arrays) types.push_back(array.type());
  return types;
}

Program::Program(const Symbol& symbol, std::vector<bool> is_weight, const Backend& backend)
    : Program(symbol, std::move(is_weight), backend, std::make_shared<IdleArenas>()) {}

Program::Program(const Symbol& symbol, std::vector<bool> is_weight, const Program& outer)
    : Program(symbol, std::move(is_weight), outer.backend_, outer.arenas_) {}

Program::Program(const Symbol& symbol, std::vector<bool> is_weight, const Backend& backend,
                 std::shared_ptr<IdleArenas> arenas)
    : blank_(symbol),
      is_weight_(is_weight.empty() ? find_parameters(topology()) : std::move(is_weight)),
      backend_(backend),
      arenas_(std::move(arenas)),
      has_sparse_gradient_(any_operator(topology(), makes_sparse_gradient)),
      has_loss_head_(any_operator(topology(), has_loss_head)) {
  if (!any_operator(topology(), is_host_call) && !any_operator(topology(), asks_for_sparse))
    whole_ = std::make_shared<PlanCache>(start_inference(), is_weight_, backend, arenas_);
  op_ = whole_ ? whole_->op() : call_operator(symbol);
  const std::vector<NodeRef> variables = topology().variables(InputKind::all);
  for (size_t index = 0; index < variables.size(); ++index) {
    if (variables[index]->attributes.contains(inferred_tag)) inferred_inputs_.push_back(index);
  }
}

std::shared_ptr<PlanCache> Program::sole_segment(Types inputs, bool has_gradients) const {
  const bool is_dense =
      std::ranges::count(inputs, StorageType::dense, &TensorType::storage) == std::ssize(inputs);
  return is_dense && !(has_gradients && has_sparse_gradient_) ? whole_ : nullptr;
}

TypeInference Program::infer(Types inputs, Types outputs) const { return infer_for(blank_, inputs, outputs); }

bool Program::accepts(Types inputs) const {
  try {
    // The inference of a host call may run the host's code, whose errors must not get lost here.
    return whole_ && blank_.starting_from(inputs).infer_forward();
  } catch (const Error&) {
    return false;
  }
}

std::shared_ptr<const Program::Route> Program::route_for(Types inputs, Types outputs, bool has_gradients,
                                                         bool is_watched) const {
  const char* purpose = is_watched ? "watched" : has_gradients ? "gradients" : "";
  return routes_.get(key_of(inputs, outputs, purpose), [&] {
    const TypeInference types = infer(inputs, outputs);
    std::vector<StorageType> storages;
    for (const TensorType& input : inputs) storages.push_back(input.storage);
    const std::vector<bool> meets_sparse = infer_storage(types, storages, false).meets_sparse;
    const std::vector<bool> is_of_weights = find_made_of_weights(topology(), is_weight_);
    const auto kind_of = [&](const Node& node) {
      if (node.is_variable()) return NodeKind::kernel;
      if (is_watched || meets_sparse[topology().index(node)] || is_host_call(*node.op) ||
          (has_gradients && makes_sparse_gradient(*node.op)))
        return NodeKind::host_call;
      // Beside its reader, what is made of weights alone is folded, and integer kernels can find it.
      if (node.op->traits().is_inferred || is_of_weights[topology().index(node)])
        return NodeKind::kernel_of_any_segment;
      const auto has_size = [&](const Entry& input) { return types.type(input).shape.is_known(); };
      return std::ranges::all_of(node.inputs, has_size) ? NodeKind::kernel : NodeKind::kernel_of_varying_size;
    };
    std::vector<NodeKind> kinds;
    std::vector<TensorType> by_entry;
    for (const NodeRef& node : topology().nodes()) {
      kinds.push_back(kind_of(*node));
      for (int output = 0; output < node->output_count(); ++output)
        by_entry.push_back(types.type(*node, output));
    }

    const auto route = std::make_shared<Route>();
    route->segments = splits_.get({reinterpret_cast<const char*>(kinds.data()), kinds.size()}, [&] {
      return std::make_shared<const std::vector<Segment>>(split_into_segments(*this, kinds));
    });
    for (const Segment& segment : *route->segments) {
      std::vector<TensorType>& known = route->output_types.emplace_back();
      for (const int entry : segment.outputs) known.push_back(by_entry[entry]);
    }
    return route;
  });
}

Arrays Program::call(std::span<const NDArray> inputs) const { return call(inputs, context_for_call(inputs)); }

Arrays Program::call(std::span<const NDArray> inputs, Context context, Types outputs) const {
  std::vector<TensorType> types = types_of(inputs);
  for (const size_t index : inferred_inputs_)
    inputs[index].read([&](const View& values) { types[index].content = content_of(values); });
  const bool is_recording = autograd::is_recording();
  if (const auto kernels = sole_segment(types, is_recording))
    return call_compiled(kernels, inputs, types, outputs, context);
  return run_as_one_call(*route_for(types, outputs, is_recording), inputs, context, nullptr);
}

Arrays Program::call_watched(std::span<const NDArray> inputs, Context context, const Watcher& watcher) const {
  return run_as_one_call(*route_for(types_of(inputs), {}, false, true), inputs, context, &watcher);
}

Arrays Program::run_as_one_call(const Route& route, std::span<const NDArray> inputs, Context context,
                                const Watcher* watcher) const {
  Arrays results;
  autograd::record_call(op_, inputs, results, [&] {
    results = run(route, inputs, context, watcher);
    // A loss layer counts whichever output the backward pass starts from.
    if (autograd::is_recording() && has_loss_head_ && results.size() > 1)
      autograd::join_outputs(op_, results);
  });
  return results;
}

Arrays Program::run(const Route& route, std::span<const NDArray> inputs, Context context,
                    const Watcher* watcher) const {
  std::vector<NDArray> values(topology().entry_count());
  std::unordered_set<int> taken;  // an output may be an input, or be listed twice
  auto next_input = inputs.begin();
  for (const NodeRef& variable : topology().variables(InputKind::all))
    values[*taken.insert(topology().entry(*variable)).first] = *next_input++;

  auto output_types = route.output_types.begin();
  for (const Segment& segment : *route.segments) {
    Arrays operands;
    for (const int entry : segment.inputs) operands.push_back(values[entry]);
    for (const int entry : segment.last_reads) values[entry] = {};
    // A later segment may update a state, whose old value this one's backward pass needs.
    StateCopies copies;
    if (autograd::is_recording()) {
      for (const size_t input : segment.shared_states) operands[input] = copies.add(operands[input]);
    }
    if (watcher != nullptr) watcher->before(segment.host_call, operands);
    const Arrays results = run_segment(segment, operands, context, *output_types++);
    copies.write_back();
    if (watcher != nullptr) watcher->after(segment.host_call, results);
    for (size_t index = 0; index < results.size(); ++index) values[segment.outputs[index]] = results[index];
  }

  Arrays outputs;
  for (const Entry& output : symbol().outputs) {
    const NDArray& value = values[topology().entry(output)];
    outputs.push_back(
        taken.insert(topology().entry(output)).second ? value : autograd::apply("_copyto", {&value, 1}));
  }
  return outputs;
}

std::string Program::describe(Types inputs, const PassOptions& pass) const {
  std::string out;
  size_t arena_bytes = 0;
  const auto add_plan = [&](const Plan& plan) {
    out += plan.describe();
    arena_bytes += plan.arena_bytes;
  };
  if (const auto kernels = sole_segment(inputs, pass.has_gradients())) {
    add_plan(*kernels->plan_for(inputs, {}, pass));
  } else {
    std::vector<TensorType> types(topology().entry_count());
    std::vector<bool> varies(types.size());
    size_t next = 0;
    for (const NodeRef& variable : topology().variables(InputKind::all)) {
      varies[topology().entry(*variable)] = pass.requests[next] != GradRequest::null;
      types[topology().entry(*variable)] = with_storage(inputs[next++], StorageType::dense);
    }
    const std::shared_ptr<const Route> route = route_for(inputs, {}, pass.has_gradients());
    auto output_types = route->output_types.begin();
    for (const Segment& segment : *route->segments) {
      std::vector<TensorType> operands;
      PassOptions own{pass.is_training, {}, pass.steps_per_task, true};
      for (const int entry : segment.inputs) {
        operands.push_back(types[entry]);
        own.requests.push_back(varies[entry] ? GradRequest::write : GradRequest::null);
      }
      if (segment.host_call) {
        out += text("Host call: ", segment.host_call->place(), "\n");
      } else if (std::ranges::all_of(operands, &TensorType::is_known)) {
        add_plan(*segment.kernels->whole_->plan_for(operands, *output_types, own));
      } else {
        out += "A plan for sizes that depend on the data\n";
      }
      for (size_t index = 0; index < segment.outputs.size(); ++index) {
        types[segment.outputs[index]] = (*output_types)[index];
        varies[segment.outputs[index]] = own.has_gradients();
      }
      ++output_types;
    }
  }
  // Programs look for these two lines, and the second is a constant in MXNet.
  return text(out, "Total ", arena_bytes >> 20, " MB allocated\nTotal 11 TempSpace resource requested\n");
}

}  // namespace mx
