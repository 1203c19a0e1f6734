#include "mx/common/error.h"
#include "mx/kernels/convert.h"
#include "mx/ndarray/array_operator.h"
#include "mx/ndarray/invoke.h"
#include "mx/profiler/spans.h"
#include "output_types.h"
#include "sparse/kernel.h"

namespace mx {
namespace {

struct KernelRun {
  const Operator* op;
  const Definition* origin;
  bool is_training;
  bool needs_staging;
  RandomKey random;
  profiler::Call profiled_call;

  void operator()(std::span<const NDArray> inputs, std::span<const NDArray> outputs) const {
    at_place([&] { return origin->name; },
             [&] {
               SmallVector<View> in;
               SmallVector<View> out;
               for (const NDArray& input : inputs) in.push_back(input.view());
               for (const NDArray& output : outputs) out.push_back(output.view());
               const profiler::KernelSpan span(profiled_call, op->name(), out);
               if (!needs_staging) return op->run({in, out, is_training, random});
               std::vector<ScratchView> staging;
               for (const View& target : out) staging.emplace_back(target.shape, target.dtype);
               const std::vector<View> staged(staging.begin(), staging.end());
               op->run({in, staged, is_training, random});
               for (size_t index = 0; index < out.size(); ++index) copy(staged[index], out[index]);
             });
  }
};

bool involves_sparse(const Invocation& call, Types out_types) {
  return std::ranges::any_of(call.inputs, &NDArray::is_sparse) ||
         std::ranges::any_of(out_types,
                             [](const TensorType& type) { return type.storage != StorageType::dense; }) ||
         makes_sparse(*call.op);
}

Meaning meaning_of_results(const Traits& traits, std::span<const NDArray> inputs, DType dtype) {
  if (traits.yields == Yield::truth_values) return Meaning::mask;
  if (traits.yields == Yield::positions) return Meaning::integers;
  const Meaning by_dtype = meaning_of(dtype);
  if (traits.yields == Yield::converted_values && by_dtype != Meaning::unknown) return by_dtype;
  if (traits.yields != Yield::anything || traits.is_view) return inputs[0].meaning();
  const auto count = [&](Meaning meaning) { return std::ranges::count(inputs, meaning, &NDArray::meaning); };
  const bool keeps_meaning = (traits.is_elementwise || traits.is_concatenation) && !inputs.empty();
  // As in NumPy, a mask that meets integers gives integers.
  if (keeps_meaning && count(Meaning::unknown) == 0)
    return count(Meaning::integers) > 0 ? Meaning::integers : Meaning::mask;
  // What else is made from a mask, or from integers that might be one, may be another mask or counts.
  const auto may_be_mask = [](const NDArray& input) {
    return input.meaning() == Meaning::mask ||
           (input.meaning() == Meaning::unknown && meaning_of(input.dtype()) == Meaning::integers);
  };
  return by_dtype == Meaning::integers && std::ranges::any_of(inputs, may_be_mask) ? Meaning::unknown
                                                                                   : by_dtype;
}

void submit_dense(const Invocation& call, Types types, Arrays& outputs) {
  const Operator& op = *call.op;
  engine::Access access;
  WorkSize size{0, op.traits().is_heavy};
  size_t new_bytes = 0;
  bool needs_staging = false;
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    access.reads.push_back(call.inputs[input].variable());
    if (op.mutates(input, call.is_training)) access.writes.push_back(call.inputs[input].as_written());
    size.bytes += call.inputs[input].type().bytes();
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].is_none()) {
      outputs[index] = NDArray(types[index], output_context(call));
    } else {
      needs_staging = needs_staging || !is_safe_target(op, call.inputs, outputs[index], index);
    }
    access.writes.push_back(outputs[index].as_written());
    new_bytes += types[index].bytes();
  }
  size.bytes += new_bytes;

  const RandomKey random = op.traits().is_random ? next_random_key() : RandomKey();
  const Definition& called = call.called();
  const KernelRun run{&op,           &called, call.is_training,
                      needs_staging, random,  profiler::current_call(called.name)};
  const auto task = [&] { run(call.inputs, outputs); };
  const auto with_copies = [&] {
    return [run, kept_op = call.op, inputs = Arrays(call.inputs.begin(), call.inputs.end()), outputs] {
      run(inputs, outputs);
    };
  };
  submit(task, with_copies, access, size, new_bytes);
}

}  // namespace

bool is_safe_target(const Operator& op, std::span<const NDArray> inputs, const NDArray& output,
                    size_t index) {
  for (size_t input = 0; input < inputs.size(); ++input) {
    const NDArray& source = inputs[input];
    if (!output.overlaps(source)) continue;
    if (!op.may_overwrite(index, input) || output.location() != source.location() ||
        output.type() != source.type())
      return false;
  }
  return true;
}

void run_kernel(const Invocation& call, Arrays& outputs) {
  const Traits& traits = call.op->traits();
  const SmallVector<TensorType> types = output_types(call, outputs);
  const Meaning meaning = meaning_of_results(traits, call.inputs, types[0].dtype);
  if (traits.reads_values) {
    run_array_kernel(call, types, outputs);
  } else if (involves_sparse(call, types)) [[unlikely]] {
    sparse::dispatch(call, types, outputs);
  } else if (call.may_alias && traits.is_view && outputs[0].is_none()) {
    outputs[0] = call.inputs[0].reshaped(types[0].shape);
  } else {
    submit_dense(call, types, outputs);
  }
  for (const NDArray& output : outputs)
    output.set_meaning(output.dtype() == types[0].dtype ? meaning : meaning_of(output.dtype()));
}

}  // namespace mx
