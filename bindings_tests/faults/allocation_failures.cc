// Fails each allocation of a job in turn. The job must then report "out of memory" or finish rightly,
// succeed when it is tried again, and leak nothing. The argument names the job.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <functional>
#include <map>

#include "client.h"

namespace {

using namespace client;

/// Does the same on every call, and returns its results as bytes.
using Job = std::function<std::string()>;

constexpr std::array numbers = {0.5, -0.25, 1.0, 0.125, -0.75, 0.0, 1.5};

struct Layer {
  const char* op;
  const char* settings;
  std::vector<Sizes> parameters;
  size_t states = 0;  // the last parameters
};

const Sizes image_shape = {2, 2, 6, 6};
const std::vector<Layer> layers = {
    {"Convolution", "kernel=(3, 3)\nnum_filter=4\nno_bias=1", {{4, 2, 3, 3}}},
    {"BatchNorm", "", {{4}, {4}, {4}, {4}}, 2},
    {"relu", "", {}},
    {"Pooling", "kernel=(2, 2)\nstride=(2, 2)", {}},
    {"Dropout", "", {}},
    {"FullyConnected", "num_hidden=3", {{3, 16}, {3}}},
    {"SoftmaxOutput", "", {{2}}, 1},
};

Handle floats(const Sizes& shape) {
  return invoke("abs", invoke("Cast", {array_of(shape, numbers)}, "dtype=float32"))[0];
}

Handle network() {
  Handle top = create(MXSymbolFree, MXSymbolCreateVariable, "data");
  call(MXSymbolSetAttr, top.get(), "__shape__", "(2, 2, 6, 6)");
  for (const Layer& layer : layers) {
    OpHandle op = nullptr;
    call(NNGetOpHandle, layer.op, &op);
    const Settings settings(layer.settings);
    const Handle next = create(MXSymbolFree, MXSymbolCreateAtomicSymbol, op, settings.size(),
                               settings.keys().data(), settings.values().data());
    call(MXSymbolCompose, next.get(), layer.op, 1, nullptr, borrow({top}).data());
    top = next;
  }
  return top;
}

/// The inputs of the network in its order, the gradients of those that are trained, and an update.
class Model {
 public:
  Model() : inputs{floats(image_shape)} {
    for (const Layer& layer : layers) {
      for (size_t index = 0; index < layer.parameters.size(); ++index) {
        inputs.push_back(floats(layer.parameters[index]));
        if (index + layer.states < layer.parameters.size())
          trained_.emplace_back(inputs.back(), attach_gradient(inputs.back()));
      }
    }
  }

  std::string train(const std::function<Handles()>& forward) const {
    Handles outputs;
    {
      const Recording recording(true);
      outputs = forward();
    }
    call(MXAutogradBackward, 1, borrow(outputs).data(), nullptr, 0);
    std::string results = bytes_of(outputs[0]);
    for (const auto& [weight, gradient] : trained_)
      results += bytes_of(invoke("sgd_update", {weight, gradient}, "lr=0.1")[0]);
    return results;
  }

  Handles inputs;

 private:
  std::vector<std::pair<Handle, Handle>> trained_;
};

Job eager_step() {
  return [model = Model()] {
    return model.train([&] {
      auto next = model.inputs.begin();
      Handles top = {*next++};
      for (const Layer& layer : layers) {
        while (top.size() <= layer.parameters.size()) top.push_back(*next++);
        top = invoke(layer.op, top, layer.settings);
      }
      return top;
    });
  };
}

Job cached_step() {
  return [model = Model(), op = create(MXFreeCachedOp, MXCreateCachedOp, network().get())] {
    return model.train([&] {
      int count = 0;
      NDArrayHandle* outputs = nullptr;
      call(MXInvokeCachedOp, op.get(), model.inputs.size(), borrow(model.inputs).data(), &count, &outputs);
      return own_arrays(outputs, count);
    });
  };
}

Job executor_step() {
  const Executor executor(network(), "write");
  for (const Handle& argument : executor.arguments) fill(argument, std::array{0.5, 1.0, 0.25});
  const Handle store = create(MXKVStoreFree, MXKVStoreCreate, "local");
  const Handle weight = executor.arguments[1];
  const Handle summed = floats(shape_of(weight));
  static constexpr int key = 0;
  call(MXKVStoreInit, store.get(), 1, &key, borrow({weight}).data());
  return [=] {
    call(MXExecutorForward, executor.handle.get(), 1);
    call(MXExecutorBackward, executor.handle.get(), 0, nullptr);
    call(MXKVStorePush, store.get(), 1, &key, borrow({executor.gradients[1]}).data(), 0);
    call(MXKVStorePull, store.get(), 1, &key, borrow({summed}).data(), 0);
    const Handle momentum = invoke("zeros_like", {weight})[0];
    const Handle updated = invoke("sgd_mom_update", {weight, summed, momentum}, "lr=0.1\nmomentum=0.9")[0];
    return bytes_of(updated) + bytes_of(executor.outputs()[0]);
  };
}

Job data_step() {
  std::ofstream("rows.csv") << "1,2\n3,4\n5,6\n";
  return [] {
    const Handle rows = create_iterator("CSVIter", "data_csv=rows.csv\ndata_shape=(2,)\nbatch_size=2");
    const Handle sparse = invoke("cast_storage", {next_batch(rows).at(0)}, "stype=csr")[0];
    return bytes_of(invoke("dot", {sparse, next_batch(rows).at(0)})[0]);
  };
}

Job checkpoint() {
  return [weight = floats({3, 2})] {
    const char* name = "arg:weight";
    call(MXNDArraySave, "model.params", 1, borrow({weight}).data(), &name);
    call(MXSymbolSaveToFile, network().get(), "model.json");
    const Handle symbol = create(MXSymbolFree, MXSymbolCreateFromFile, "model.json");
    uint32_t count = 0;
    NDArrayHandle* arrays = nullptr;
    const char** names = nullptr;
    call(MXNDArrayLoad, "model.params", &count, &arrays, &count, &names);
    return bytes_of(own_arrays(arrays, count)[0]);
  };
}

Job inference() {
  return [symbol = network()] {
    const Executor executor(symbol, "null");
    call(MXExecutorForward, executor.handle.get(), 0);
    return bytes_of(executor.outputs()[0]);
  };
}

std::string run(const Job& job) {
  call(MXRandomSeed, 1);
  std::string results = job();
  call(MXNDArrayWaitAll);
  return results;
}

/// Returns false once the job needs no more than `successes` allocations. `expected` may be unknown so far.
bool try_failing(const Job& job, int64_t successes, int64_t failures, std::string expected) {
  call(MXStorageEmptyCache, MX_CPU, 0);
  allocator::fail_after(successes, failures);
  std::string results;
  std::string message;
  if (!accepts([&] { results = run(job); })) message = MXGetLastError();
  settle();
  const bool has_failed = allocator::stop_failing();
  settle();
  const std::string place = "after " + std::to_string(successes) + " allocations, ";
  expect(message.empty() || (has_failed && message.find("out of memory") != std::string::npos),
         place + "the message names the cause: " + message);
  std::string again;
  const bool has_recovered = accepts([&] { again = run(job); });
  expect(has_recovered, place + "a second try works: " + MXGetLastError());
  if (expected.empty()) expected = again;
  expect(again == expected && (!message.empty() || results == expected), place + "the results are right");
  return has_failed;
}

// A child has the caches and lazy parts of its parent, in which the job has never run.
int64_t sweep_first_runs(const Job& job) {
  constexpr int has_finished = 100;
  for (int64_t successes = 0;; ++successes) {
    if (fork() == 0) _exit(try_failing(job, successes, 1, "") ? 0 : has_finished);
    int status = 0;
    wait(&status);
    if (WIFEXITED(status) && WEXITSTATUS(status) == has_finished) return successes;
    expect(status == 0, "a first run survives a failure after " + std::to_string(successes) + " allocations");
  }
}

int64_t sweep_later_runs(const Job& job) {
  const std::string expected = run(job);
  const uint64_t used = settle();
  int64_t successes = 0;
  // One failure leaves memory to report it with; a lasting shortage does not.
  while (try_failing(job, successes, 1, expected) | try_failing(job, successes, INT64_MAX, expected)) {
    expect(settle() == used, "no array is lost after " + std::to_string(successes) + " allocations");
    ++successes;
  }
  return successes;
}

}  // namespace

int main(int count, char** arguments) try {
  allocator::expose_this_thread(false);
  const std::map<std::string, Job (*)()> jobs = {{"eager", eager_step},       {"cached_op", cached_step},
                                                 {"executor", executor_step}, {"data", data_step},
                                                 {"checkpoint", checkpoint},  {"inference", inference}};
  expect(count == 3 && jobs.contains(arguments[1]), "the arguments are a job, and 'first' or 'later'");
  const auto sweep = std::string_view(arguments[2]) == "first" ? sweep_first_runs : sweep_later_runs;
  const int64_t points = sweep(jobs.at(arguments[1])());
  expect(points > 10 && settle() == 0, "allocations have failed, and all arrays are freed");
  std::printf("%s survived failures at %s points\n", arguments[1], std::to_string(points).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
