#include "mx/autograd/function.h"

#include "mx/autograd/tape.h"
#include "mx/graph/registry.h"
#include "mx/operator/declare.h"

namespace mx::autograd {
namespace {

/// Stands on the tape for code that the library has not seen.
struct CustomFunction {
  int64_t num_inputs = 0;
  int64_t num_outputs = 1;

  void fields(Fields& f) {
    f("num_inputs", num_inputs, "Number of inputs.").unlisted();
    f("num_outputs", num_outputs, "Number of outputs.").at_least(1).unlisted();
  }
  void ports(Ports& p) const {
    p.variadic("data", num_inputs).unlisted();
    p.numbered_outputs(num_outputs);
  }
  void infer(Inference& /*io*/) const { fail("only the tape that recorded an autograd.Function can run it"); }
};

const Family family([] {
  declare<CustomFunction>("_CustomFunction", "A call of an autograd.Function in a recorded graph.");
});

struct Placed {
  TensorType type;
  Context context;
};

std::vector<Placed> places_of(std::span<const NDArray> arrays) {
  std::vector<Placed> places;
  for (const NDArray& array : arrays) places.push_back({{array.shape(), array.dtype()}, array.context()});
  return places;
}

class CallbackBackward final : public Backward {
 public:
  CallbackBackward(std::span<const NDArray> inputs, std::span<const NDArray> outputs,
                   FunctionBackward backward)
      : inputs_(places_of(inputs)), outputs_(places_of(outputs)), backward_(std::move(backward)) {}

  Arrays run(const NodeRef& node, const Arrays& out_grads, const std::vector<bool>& is_wanted) override {
    Arrays flowing;
    for (size_t index = 0; index < outputs_.size(); ++index) {
      const auto& [type, context] = outputs_[index];
      // A copy: the callback may write to it, and one array may be the gradient of several values.
      flowing.push_back(out_grads[index].is_none() ? zeros(type, context)
                                                   : invoke("_copyto", {&out_grads[index], 1}));
    }
    Arrays gradients;
    for (const auto& [type, context] : inputs_) gradients.push_back(zeros(type, context));
    at_place([] { return "gradient of a Function"; }, [&] { backward_(flowing, gradients); });
    if (is_recording()) refuse_second_derivative(node, out_grads, gradients);
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (!is_wanted[index]) gradients[index] = {};
    }
    return gradients;
  }

 private:
  // Left off the tape, the gradients would pass for constants.
  static void refuse_second_derivative(const NodeRef& node, const Arrays& out_grads,
                                       const Arrays& gradients) {
    Arrays sources;
    for (const NDArray& out_grad : out_grads) {
      if (!out_grad.is_none()) sources.push_back(out_grad);
    }
    for (const Entry& input : node->inputs) {
      sources.push_back(gradients[0].alias());
      sources.back().tape_entry() = std::make_shared<TapeEntry>(TapeEntry{input});
    }
    record_function(sources, gradients, [](const Arrays& /*out_grads*/, const Arrays& /*in_grads*/) {
      fail("a Function has no second derivative");
    });
  }

  std::vector<Placed> inputs_;
  std::vector<Placed> outputs_;
  FunctionBackward backward_;
};

}  // namespace

void record_function(std::span<const NDArray> inputs, std::span<const NDArray> outputs,
                     FunctionBackward backward) {
  require(!outputs.empty(), "a Function needs at least one output");
  auto callback = std::make_unique<CallbackBackward>(inputs, outputs, std::move(backward));
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::shared_ptr<TapeEntry>& entry = outputs[index].tape_entry();
    const TapeNode* maker = entry == nullptr ? nullptr : &tape_node(entry->node);
    require(maker == nullptr || maker->is_freed || !maker->requires_gradient, "output ", index,
            " of the Function already has a gradient of its own; return a copy of it");
  }
  const std::shared_ptr<TapeNode> node =
      make_tape_node(Registry::get()
                         .at("_CustomFunction")
                         .create({{"num_inputs", inputs.size()}, {"num_outputs", outputs.size()}}),
                     inputs);
  if (node->requires_gradient) node->backward = std::move(callback);
  attach_outputs(node, outputs);
}

}  // namespace mx::autograd
