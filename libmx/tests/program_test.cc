#include "mx/runtime/program.h"

#include <cstdlib>
#include <thread>

#include "check.h"
#include "mx/autograd/autograd.h"
#include "mx/graph/registry.h"
#include "mx/storage/pool.h"

namespace mx::test {
namespace {

/// Its memory holds every bit inverted, so a value that skips a copy comes out as nonsense.
class InvertedDevice final : public Device {
 public:
  void* allocate(size_t bytes) override { return std::aligned_alloc(memory_alignment, bytes); }
  void release(void* memory) override { std::free(memory); }
  void copy_from_host(void* target, const void* source, size_t bytes) override {
    invert(target, source, bytes);
    ++uploads;
  }
  void copy_to_host(void* target, const void* source, size_t bytes) override {
    invert(target, source, bytes);
    ++downloads;
  }
  MemoryPool& pool() override { return pool_; }

  static void invert(void* target, const void* source, size_t bytes) {
    for (size_t index = 0; index < bytes; ++index)
      static_cast<uint8_t*>(target)[index] = ~static_cast<const uint8_t*>(source)[index];
  }

  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;

 private:
  MemoryPool pool_{*this, 0};
};

/// Adds and multiplies float32 arrays of one shape, and nothing else.
class SmallBackend final : public Backend {
 public:
  ~SmallBackend() override { engine::drain(); }

  InvertedDevice& device() const override { return device_; }

  bool supports(const Graph& graph, const Step& step) const override {
    const auto is_like_result = [&](ValueId input) {
      return graph.types[input] == graph.types[step.outputs[0]];
    };
    return (adds(step) || step.op->name().ends_with("_mul")) &&
           std::ranges::all_of(step.inputs, is_like_result);
  }

  PreparedKernel prepare(const Graph& /*graph*/, const Step& step) const override {
    return [this, is_sum = adds(step)](const KernelCall& call) {
      for (int64_t index = 0; index < call.out[0].elements(); ++index) {
        std::array<float, 2> operands = {call.input<float>(0)[index], call.input<float>(1)[index]};
        InvertedDevice::invert(operands.data(), operands.data(), sizeof(operands));
        const float result = is_sum ? operands[0] + operands[1] : operands[0] * operands[1];
        InvertedDevice::invert(call.output<float>(0) + index, &result, sizeof(result));
      }
      ++kernel_runs;
    };
  }

  void optimize(Graph& /*graph*/, Stage stage, bool /*has_gradients*/) const override {
    if (stage == Stage::lowered) ++compilations;
    if (stage == Stage::specialized) ++specializations;
  }

  mutable std::atomic<int> kernel_runs = 0;
  mutable std::atomic<int> compilations = 0;
  mutable std::atomic<int> specializations = 0;

 private:
  static bool adds(const Step& step) { return step.op->name().ends_with("_add"); }

  mutable InvertedDevice device_;
};

Symbol layer(const char* name, const std::vector<Symbol>& inputs, const Attributes& attributes = {}) {
  Symbol symbol = Symbol::atomic(Registry::get().at(name), attributes);
  symbol.compose(name, {}, inputs);
  return symbol;
}

// y = |x * w + x| * w, which leaves the device for one step. Its other output is a view of x * w.
Symbol there_and_back() {
  const Symbol x = Symbol::variable("x");
  const Symbol w = Symbol::variable("w");
  const Symbol product = layer("elemwise_mul", {x, w});
  const Symbol y = layer("elemwise_mul", {layer("abs", {layer("elemwise_add", {product, x})}), w});
  return Symbol::group(std::array{y, layer("Flatten", {product})});
}

NDArray array_with(const std::vector<float>& values) {
  NDArray array({{std::ssize(values)}, DType::float32});
  array.copy_from_host(values.data(), values.size());
  return array;
}

bool holds(const NDArray& array, const std::vector<float>& expected) {
  std::vector<float> values(array.shape().elements());
  array.copy_to_host(values.data(), values.size());
  return values == expected;
}

const Test splitting("steps that a device lacks run on the host, between copies", [] {
  const SmallBackend backend;
  const Program program(there_and_back(), {}, backend);
  const Arrays results = program.call(Arrays{array_with({1, -2}), array_with({3, 4})});
  check(holds(results[0], {12, 40}) && holds(results[1], {3, -8}));
  check(backend.kernel_runs == 3);
  check(backend.device().uploads == 3);    // x, w and the magnitude
  check(backend.device().downloads == 3);  // the sum and the two outputs
  engine::drain();
  check(backend.device().pool().statistics().peak_bytes > 0);
});

const Test gradients("a backward pass reads what the forward pass left on the device", [] {
  const SmallBackend backend;
  const Arrays inputs = {array_with({1, -2}), array_with({3, 4})};
  for (const NDArray& input : inputs)
    autograd::mark_variable(input, GradRequest::write, zeros(input.type(), {}));
  const autograd::ModeScope recording(true, true);
  const Arrays results = Program(there_and_back(), {}, backend).call(inputs);
  autograd::backward(results, {}, {}, {});
  check(holds(results[0], {12, 40}));
  check(holds(autograd::gradient_of(inputs[0]), {15, -16}) &&
        holds(autograd::gradient_of(inputs[1]), {8, 16}));
  check(backend.kernel_runs > 3);
});

const Test new_shapes("a new shape is specialized, and not compiled", [] {
  const SmallBackend backend;
  const Program program(there_and_back(), {}, backend);
  for (const size_t size : {1, 2, 3, 2, 1}) {
    const Arrays inputs = {array_with(std::vector<float>(size, -1)), array_with(std::vector<float>(size, 2))};
    check(holds(program.call(inputs)[0], std::vector<float>(size, 6)));
  }
  check(backend.compilations == 1 && backend.specializations == 3);
});

const Test first_calls("threads that call at once compile once", [] {
  const SmallBackend backend;
  Symbol chain = Symbol::variable("x");
  for (int link = 0; link < 2000; ++link) chain = layer("negative", {chain});
  const Program program(chain, {}, backend);
  std::atomic<int> right = 0;
  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { right += holds(program.call(Arrays{array_with({5})})[0], {5}) ? 1 : 0; });
  }
  check(right == 4 && backend.compilations == 1 && backend.specializations == 1);
});

const Test loop_body("a loop compiles its body once", [] {
  const Symbol sum = layer("elemwise_add", {Symbol::variable("row"), Symbol::variable("state")});
  const Symbol loop = layer("_foreach", {sum, Symbol::variable("rows"), Symbol::variable("start")},
                            {{"num_args", 3},
                             {"num_outputs", 1},
                             {"num_out_data", 0},
                             {"in_data_locs", Dims{0}},
                             {"in_state_locs", Dims{1}},
                             {"remain_locs", Dims()}});
  const SmallBackend backend;
  const Program program(loop, {}, backend);
  check(holds(program.call(Arrays{array_with({1, 2, 3, 4}), array_with({10})})[0], {20}));
  check(holds(program.call(Arrays{array_with({1, 2}), array_with({0})})[0], {3}));
  check(backend.kernel_runs == 6 && backend.compilations == 1 && backend.specializations == 1);
});

}  // namespace
}  // namespace mx::test
