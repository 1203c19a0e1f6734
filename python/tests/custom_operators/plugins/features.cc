// Operators that use the parts of the plugin interface that the examples leave out.

#include <atomic>
#include <numeric>

#include "mx/c_api.h"
#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

/// No inputs, and an attribute of each type.
struct Echo {
  int count = 3;
  float scale = 0.1F;
  bool negate = false;
  std::string word = "ab";
  Shape sizes;

  void fields(Fields& f) {
    f("count", count, "An integer.").at_most(10);
    f("scale", scale, "A number.");
    f("negate", negate, "A flag.");
    f("word", word, "Some text.");
    f("sizes", sizes, "Integers.").required().at_least(1);
  }
  void validate() const { require(!word.empty(), "word must not be empty"); }
  void ports(Ports& p) const { p.output("output").of_dtype(DType::float64); }
  void infer(Inference& io) const { io.set_output(0, {4 + std::ssize(sizes)}); }

  template <class T>
  void compute(const KernelCall& call) const {
    const std::vector<T> first = {T(count), T(scale), T(negate), T(word.size())};
    std::ranges::copy(sizes, std::ranges::copy(first, call.output<T>(0)).out);
  }
};

/// Random numbers, scratch space, threads and a hidden output.
struct Jitter {
  void ports(Ports& p) const {
    p.input("data").unused_by_backward();
    p.output("output").unused_by_backward();
    p.output("noise").hidden();
  }

  template <class T>
  void compute(const KernelCall& call) const {
    call.parallel_for(call.in[0].elements(), 10, [&](int64_t begin, int64_t end) {
      const std::span<double> noise = call.scratch<double>(end - begin);
      call.is_training ? call.normal(noise, begin) : call.uniform(noise, begin);
      std::ranges::copy(noise, call.output<T>(1) + begin);
      std::transform(noise.begin(), noise.end(), call.input<T>(0) + begin, call.output<T>(0) + begin,
                     std::multiplies());
    });
  }

  template <class T>
  void compute_backward(const KernelCall& call) const {
    const T* noise = call.output<T>(1);
    std::transform(noise, noise + call.in[0].elements(), call.out_grad<T>(0), call.in_grad<T>(0),
                   std::multiplies());
  }
};

std::atomic<int> live_states = 0;

/// Gives the number of its passes, then of living states; its gradient is the former too.
struct Count {
  struct State {
    State() { ++live_states; }
    ~State() { --live_states; }
    float passes = 0;
  };

  void ports(Ports& p) const {
    p.input("data");
    p.input("total", "Counts all passes.").mutated().of_dtype(DType::int64);
  }
  void infer(Inference& io) const {
    io.expect_input(1, {1});
    io.set_output(0, {2});
  }
  void run(const KernelCall& call) const {
    call.output<float>(0)[0] = ++call.state<State>().passes;
    call.output<float>(0)[1] = static_cast<float>(live_states);
    ++*call.mutated<int64_t>(1);
  }
  void run_backward(const KernelCall& call) const {
    std::fill_n(call.in_grad<float>(0), call.in[0].elements(), call.state<State>().passes);
  }
};

/// The addresses that a kernel sees, in the dtype that a rule picks.
struct Addresses {
  void ports(Ports& p) const {
    p.input("data");
    p.output("output").any_dtype().in_place();
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }
  void run(const KernelCall& call) const {
    call.output<int64_t>(0)[0] = reinterpret_cast<intptr_t>(call.in[0].data);
    call.output<int64_t>(0)[1] = reinterpret_cast<intptr_t>(call.out[0].data);
  }
};

/// Adds the rank, which it gets from the C ABI.
struct AddRank {
  Value apply(const Call& c) const {
    int rank = 0;
    const int* sizes = nullptr;
    require(MXNDArrayGetShapeEx(c.in[0].handle(), &rank, &sizes) == 0, MXGetLastError());
    return c.in[0] + rank;
  }
  Value gradient(const Grad& g) const { return g.dy; }
};

struct FaultyKernel {
  enum class Fault : uint8_t { none, message, number, thread, dtype, random, scratch };
  Fault fault = Fault::none;

  void fields(Fields& f) {
    f.choice("fault", fault, {"none", "message", "number", "thread", "dtype", "random", "scratch"},
             "What to do.");
  }
  void run(const KernelCall& call) const {
    std::ranges::fill(std::span(call.output<float>(0), call.out[0].elements()), 1);
    switch (fault) {
      case Fault::none: return;
      case Fault::message: fail("the cause");
      case Fault::number: throw 1;  // NOLINT(bugprone-std-exception-baseclass)
      case Fault::thread:
        return call.parallel_for(1 << 20, 1,
                                 [](int64_t /*begin*/, int64_t end) { require(end < 1 << 20, "the cause"); });
      case Fault::dtype: call.input<double>(0); return;
      case Fault::random: return call.uniform(call.scratch<double>(1));
      case Fault::scratch: call.scratch<double>(int64_t{1} << 62); return;
    }
  }
};

/// Calls the operator `callee`.
struct FaultyCall {
  std::string callee;

  void fields(Fields& f) { f("callee", callee, "The operator to call.").required(); }
  Value apply(const Call& c) const { return call(callee.c_str(), {c.in[0]}); }
  Value gradient(const Grad& g) const { return g.dy * g.x.read()[0]; }
};

/// The instruction set of its loops.
struct ChosenSet {
  void ports(Ports& p) const { p.output("output").of_dtype(DType::int32); }
  void infer(Inference& io) const { io.set_output(0, {1}); }
  void run(const KernelCall& call) const {
    *call.output<int32_t>(0) = static_cast<int32_t>(mx::instruction_set());
  }
};

const Family family([] {
  declare<ChosenSet>("ChosenSet", "An MXPluginInstructionSet.");
  declare<Echo>("Echo", "Its attributes as numbers.");
  declare<Jitter>("Jitter", "Multiplies by noise.").random();
  declare<Count>("Count", "Counts its passes.");
  declare<Addresses>("Addresses", "Where its arrays are.");
  declare<AddRank>("AddRank", "Adds the rank.");
  declare<FaultyKernel>("FaultyKernel", "Fails.");
  declare<FaultyCall>("FaultyCall", "May fail.");
});

}  // namespace
