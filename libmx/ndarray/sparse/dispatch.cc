#include <cstdio>
#include <set>

#include "mx/common/environment.h"
#include "mx/common/fork.h"
#include "mx/common/parse.h"
#include "mx/graph/registry.h"
#include "mx/profiler/spans.h"
#include "output_types.h"
#include "sparse/kernel.h"

namespace mx {
namespace sparse {
namespace {

void report_fallback(const Invocation& call) {
  if (std::ranges::none_of(call.inputs, &NDArray::is_sparse)) return;
  if (!settings().reports_storage_fallback) return;
  std::string message = text("libmx: ", call.called().name, " has no kernel for storage types (");
  for (const NDArray& input : call.inputs)
    message += text(&input == call.inputs.data() ? "" : ", ", name_of(input.storage()));
  message += "), and uses dense copies. MXNET_STORAGE_FALLBACK_LOG_VERBOSE=0 turns this message off.\n";
  static Mutex mutex;
  static auto* const reported = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (reported->insert(message).second) (void)std::fputs(message.c_str(), stderr);
}

struct Task {
  OperatorRef op;
  const Definition* origin;
  Kernel kernel;
  Arrays inputs;
  Arrays outputs;
  bool is_training;
  RandomKey random;
  profiler::Call profiled_call;

  // The output itself, if a kernel whose result has `storage` can write to that.
  NDArray target(size_t index, StorageType storage) const {
    const NDArray& output = outputs[index];
    const bool fits =
        output.storage() == storage && (output.is_sparse() || is_safe_target(*op, inputs, output, index));
    return fits ? output : NDArray(with_storage(output.type(), storage));
  }

  void run_sparse_kernel() const {
    const NDArray result = target(0, kernel.result);
    kernel.run({*op, inputs, result});
    store(result, outputs[0]);
  }

  void run_dense_kernel() const {
    Arrays operands;
    Arrays results;
    SmallVector<View> in;
    SmallVector<View> out;
    for (const NDArray& input : inputs) operands.push_back(as_dense(input));
    for (size_t index = 0; index < outputs.size(); ++index)
      results.push_back(target(index, StorageType::dense));
    for (const NDArray& operand : operands) in.push_back(operand.view());
    for (const NDArray& result : results) out.push_back(result.view());
    op->run({in, out, is_training, random});
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (op->mutates(index, is_training)) store(operands[index], inputs[index]);
    }
    for (size_t index = 0; index < outputs.size(); ++index) store(results[index], outputs[index]);
  }

  void operator()() const {
    at_place([&] { return origin->name; },
             [&] {
               const profiler::KernelSpan span(profiled_call, op->name(), {});
               kernel.run == nullptr ? run_dense_kernel() : run_sparse_kernel();
             });
  }
};

}  // namespace

const Table& Table::get() {
  static const Table* const table = [] {
    auto* made = new Table;
    for (const auto add_rules : {add_elementwise_rules, add_product_rules, add_reduction_rules,
                                 add_selection_rules, add_update_rules})
      add_rules(*made);
    return made;
  }();
  return *table;
}

void Table::add(std::initializer_list<std::string_view> operators, Rule rule) {
  for (const std::string_view name : operators) rules_[&Registry::get().at(name)] = rule;
}

void Table::add_maker(std::string_view name, Rule rule) {
  add({name}, rule);
  makers_.push_back(&Registry::get().at(name));
}

Choice Table::find(const Query& query) const {
  const auto rule = rules_.find(&query.op.definition());
  return rule == rules_.end() ? std::nullopt : rule->second(query);
}

bool Table::is_maker(const Definition& definition) const {
  return std::ranges::find(makers_, &definition) != makers_.end();
}

std::string_view setting(const Operator& op, std::string_view name, std::string_view otherwise) {
  const std::string* given = find_attribute(op.attributes(), name);
  return given == nullptr ? otherwise : trim(*given);
}

bool is_set(const Operator& op, std::string_view name, bool otherwise) {
  return parse_bool(setting(op, name, otherwise ? "1" : "0"));
}

NDArray run_dense(const Operator& op, std::span<const NDArray> inputs, const Shape& shape, DType dtype) {
  NDArray result({shape, dtype});
  SmallVector<View> in;
  for (const NDArray& input : inputs) in.push_back(input.view());
  const View out = result.view();
  if (shape.elements() > 0) op.run({in, {&out, 1}});
  return result;
}

void map_stored(const SparseCall& call) {
  SparseParts parts = call.in[0].sparse().parts();
  const Shape shape = pieces_shape(call.out.shape(), call.out.storage(), parts.values.shape()[0]);
  parts.values = run_dense(call.op, {&parts.values, 1}, shape, call.out.dtype());
  call.out.sparse().set(std::move(parts));
}

void dispatch(const Invocation& call, Types out_types, Arrays& outputs) {
  const Operator& op = *call.op;
  engine::Access access;
  SmallVector<TensorType> in_types;
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    in_types.push_back(call.inputs[index].type());
    access.reads.push_back(call.inputs[index].variable());
    if (op.mutates(index, call.is_training)) access.writes.push_back(access.reads.back());
  }
  const StorageType given = outputs[0].is_none() ? StorageType::undefined : outputs[0].storage();
  const Choice choice = Table::get().find({op, in_types, with_storage(out_types[0], given)});
  if (!choice) report_fallback(call);
  const Kernel kernel = choice.value_or(Kernel());

  size_t new_bytes = 0;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].is_none()) {
      const StorageType storage = index == 0 ? kernel.result : StorageType::dense;
      outputs[index] = NDArray(with_storage(out_types[index], storage), output_context(call));
      if (storage == StorageType::dense) new_bytes += out_types[index].bytes();
    }
    access.writes.push_back(outputs[index].as_written());
  }
  Task task{call.op,
            &call.called(),
            kernel,
            Arrays(call.inputs.begin(), call.inputs.end()),
            outputs,
            call.is_training,
            op.traits().is_random ? next_random_key() : RandomKey(),
            profiler::current_call(call.called().name)};
  // How much the sparse operands hold is not known before the task runs.
  submit(std::move(task), access, {new_bytes, true}, new_bytes);
}

}  // namespace sparse

bool makes_sparse(const Operator& op) { return sparse::Table::get().is_maker(op.definition()); }

bool makes_sparse_gradient(const Operator& op) {
  return op.name() == "_contrib_SparseEmbedding" || sparse::is_set(op, "sparse_grad");
}

StorageType result_storage(const Operator& op, Types inputs, const TensorType& output) {
  const auto is_dense = [](const TensorType& type) { return type.storage == StorageType::dense; };
  if (std::ranges::all_of(inputs, is_dense) && !makes_sparse(op)) return StorageType::dense;
  const sparse::Query query{op, inputs, with_storage(output, StorageType::undefined)};
  return sparse::Table::get().find(query).value_or(sparse::Kernel()).result;
}

StorageType gradient_storage(StorageType variable, StorageType computed) {
  return computed == StorageType::csr && variable != StorageType::csr ? StorageType::dense : computed;
}

}  // namespace mx
