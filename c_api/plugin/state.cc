#include "../handles.h"
#include "frame.h"
#include "mx/autograd/autograd.h"
#include "mx/common/interrupt.h"
#include "mx/ndarray/sparse.h"

namespace mx::plugin {
namespace {

/// The tensors of a frame, in its order.
struct Operands {
  struct Item {
    const TensorType* type;
    NDArray array;  ///< None where the function gets only the type.
    bool is_written;
  };

  void add(Types types, const Arrays& arrays, bool are_written) {
    for (size_t index = 0; index < types.size(); ++index) {
      const NDArray& array = arrays[index];
      items.push_back(
          {&types[index], array.is_none() ? array : to_storage(array, StorageType::dense), are_written});
    }
  }

  std::vector<Item> items;
};

class ArrayFrame final : public Frame {
 public:
  ArrayFrame(const Settings& given, const Operands& operands, bool training) : Frame(given, training) {
    for (const auto& [type, array, is_written] : operands.items) {
      add(type->shape, type->dtype, nullptr, hold(array));
      is_writable_.push_back(is_written);
    }
  }

  std::span<const MXPluginTensor> invoke(std::string_view name, std::span<const int64_t> ids,
                                         Attributes given) override {
    Arrays operands;
    for (const int64_t id : ids) operands.push_back(at(id));
    Arrays found;
    mx::invoke({Registry::get().at_public(name).create_for(std::move(given), ids.size()), operands,
                is_training != 0},
               found);
    std::vector<MXPluginTensor>& results = results_.emplace_back();
    for (const NDArray& array : found) {
      const int64_t id = std::ssize(arrays_);
      results.push_back(tensor(id, array.shape(), array.dtype(), nullptr, hold(array)));
    }
    return results;
  }

  void assign(int64_t target, int64_t source) override {
    const NDArray& array = at(target);
    require(target < std::ssize(is_writable_) && is_writable_[target],
            "it assigns to an array that is no result");
    require(array.shape() == at(source).shape(), "it gives a result of shape ", at(source).shape(),
            ", where inference gives ", array.shape());
    mx::invoke("_copyto", {&at(source), 1}, {}, array);
  }

  const void* read(int64_t id) override {
    at(id).wait_to_read();
    return at(id).view().data;
  }

 private:
  NDArrayHandle hold(const NDArray& array) {
    Box<NDArray>& box = arrays_.emplace_back(std::in_place, array);
    return array.is_none() ? nullptr : &box;
  }

  const NDArray& at(int64_t id) const {
    require(id >= 0 && id < std::ssize(arrays_) && !arrays_[id].value.is_none(),
            "it uses a tensor that has no value");
    return arrays_[id].value;
  }

  std::deque<Box<NDArray>> arrays_;  // by id
  std::vector<bool> is_writable_;
  std::vector<std::vector<MXPluginTensor>> results_;
};

class PluginState final : public OperatorState {
 public:
  PluginState(std::shared_ptr<const Settings> settings, const ArrayCall& call)
      : settings_(std::move(settings)),
        description_(settings_->description),
        context_(call.inputs.empty() ? Context() : call.inputs[0].context()) {
    if (description_.raw.create_state == nullptr) return;
    Frame frame(*settings_, call.is_training);
    for (const TensorType& type : call.input_types) frame.add(type.shape, type.dtype);
    for (const TensorType& type : call.output_types) frame.add(type.shape, type.dtype);
    frame.run(description_.raw.create_state);
    own_ = frame.state;
  }

  ~PluginState() override {
    if (description_.raw.destroy_state != nullptr) description_.raw.destroy_state(own_);
  }

  Arrays forward(const ArrayCall& call) override {
    Arrays outputs;
    for (const TensorType& type : call.output_types) outputs.push_back(new_result(type));
    Operands operands;
    operands.add(call.input_types, call.inputs, false);
    for (size_t input = 0; input < call.inputs.size(); ++input) {
      if ((description_.all_ports[input].flags & MX_PLUGIN_MUTATED) == 0) continue;
      require(!call.inputs[input].is_sparse(), description_.all_ports[input].name, " must be dense");
      operands.items[input].is_written = true;
    }
    operands.add(call.output_types, outputs, true);
    const bool is_random = description_.has(MX_PLUGIN_RANDOM);
    run(&MXPluginKernel::forward, operands, call.is_training,
        is_random ? std::optional(next_random_key()) : std::nullopt);
    return outputs;
  }

  Arrays backward(const ArrayCall& call) override {
    Arrays gradients;
    for (const bool is_wanted : description_.backward_needs().in_grads)
      gradients.push_back(is_wanted ? new_result(call.input_types[gradients.size()]) : NDArray());
    Operands operands;
    operands.add(call.input_types, call.inputs, false);
    operands.add(call.output_types, call.outputs, false);
    operands.add(call.output_types, call.out_grads, false);
    operands.add(call.input_types, gradients, true);
    run(&MXPluginKernel::backward, operands, call.is_training, std::nullopt);
    return gradients;
  }

 private:
  using Pass = MXPluginFunction MXPluginKernel::*;

  NDArray new_result(const TensorType& type) const {
    const TensorType dense = with_storage(type, StorageType::dense);
    return description_.has(MX_PLUGIN_TAKES_ARRAYS) ? zeros(dense, context_) : NDArray(dense, context_);
  }

  void run(Pass pass, const Operands& operands, bool is_training, std::optional<RandomKey> random) const {
    const auto run_in = [&](Frame& frame) {
      frame.state = own_;
      frame.random = random;
      frame.run(description_.kernel_for(frame.leading_dtype()).*pass);
    };
    if (description_.has(MX_PLUGIN_TAKES_ARRAYS)) {
      const autograd::ModeScope mode(false, is_training);
      ArrayFrame frame(*settings_, operands, is_training);
      return run_in(frame);
    }
    run_as_task(operands, [&] {
      Frame frame(*settings_, is_training);
      for (const Operands::Item& item : operands.items)
        frame.add(item.type->shape, item.type->dtype,
                  item.array.is_none() ? nullptr : item.array.view().data);
      run_in(frame);
    });
  }

  // A task gets the threads. Waiting for it keeps the uses of the state in order.
  void run_as_task(const Operands& operands, FunctionRef<void()> kernel) const {
    engine::Access access;
    WorkSize size{0, description_.has(MX_PLUGIN_HEAVY)};
    for (size_t index = 0; index < operands.items.size(); ++index) {
      const auto& [type, array, is_written] = operands.items[index];
      if (array.is_none()) continue;
      if (!is_written || std::cmp_less(index, description_.raw.num_inputs))
        access.reads.push_back(array.variable());
      if (is_written) access.writes.push_back(array.as_written());
      size.bytes += type->bytes();
    }
    const Uninterrupted lends_stack;
    submit(kernel, access, size);
    engine::run_here([] {}, {{access.writes.back().variable}, {}});
  }

  std::shared_ptr<const Settings> settings_;
  const Description& description_;
  Context context_;
  void* own_ = nullptr;
};

}  // namespace

std::shared_ptr<OperatorState> make_plugin_state(std::shared_ptr<const Settings> settings,
                                                 const ArrayCall& call) {
  return std::make_shared<PluginState>(std::move(settings), call);
}

}  // namespace mx::plugin
