#include <cmath>

#include "mx/kernels/convert.h"
#include "update.h"

/// \file
/// What training loops need to know of, or do to, many gradients at once.

namespace mx {
namespace {

/// Takes arrays of any shapes and dtypes.
struct ArrayList {
  int num_arrays = 1;

  Field& count_field(Fields& f) {
    return f("num_arrays", num_arrays, "Number of inputs.").at_least(1).at_most(1 << 20);
  }

  void add_inputs(Ports& p, Mutation mutation = Mutation::never) const {
    p.variadic("data", 0);
    for (int input = 0; input < num_arrays; ++input)
      p.input(text("array_", input)).usually_same_dtype().mutated(mutation).unlisted();
  }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::float32); }
};

struct AllFinite : ArrayList {
  bool is_variadic = false;
  bool init_output = true;

  void fields(Fields& f) {
    if (is_variadic) count_field(f);
    f("init_output", init_output, "If false, the output must be given, and only ever changes to 0.");
  }
  void ports(Ports& p) const {
    if (is_variadic) return add_inputs(p);
    p.input("data");
  }
  void infer(Inference& io) const {
    require(init_output || io.partial_output(0).is_known(), "without init_output, the output must be given");
    io.set_output(0, {1});
  }

  static bool is_finite(const View& array) {
    // Multiplying by zero leaves NaN of NaN and of infinities, and zero of all else.
    return 0 == sum_tiles(array, [](const double* tile, int64_t count) {
             double sum = 0;
#pragma omp simd reduction(+ : sum)
             for (int64_t index = 0; index < count; ++index) sum += tile[index] * 0;
             return sum;
           });
  }

  void run(const KernelCall& call) const {
    const bool all = std::ranges::all_of(call.in, is_finite);
    if (init_output || !all) *call.output<float>(0) = all ? 1 : 0;
  }
};

struct SumsOfSquares : ArrayList {
  void fields(Fields& f) { count_field(f).required(); }
  void ports(Ports& p) const { add_inputs(p); }
  void infer(Inference& io) const { io.set_output(0, {num_arrays}); }
  void run(const KernelCall& call) const {
    for (int input = 0; input < num_arrays; ++input)
      call.output<float>(0)[input] = static_cast<float>(sum_of_squares(call.in[input]));
  }
  Values gradient(const Grad& g) const {
    Values gradients;
    for (int input = 0; input < num_arrays; ++input) {
      const Value& x = g.in[input];
      gradients.push_back(x * cast(reshape(slice_axis(2 * g.dy, 0, input, input + 1), {}), x.dtype()));
    }
    return gradients;
  }
};

struct ResetArrays : ArrayList {
  void fields(Fields& f) { count_field(f).required(); }
  void ports(Ports& p) const {
    add_inputs(p, Mutation::always);
    p.output("output").hidden();
  }
  void infer(Inference& io) const { io.set_output(0, {0}); }
  void run(const KernelCall& call) const {
    for (const View& array : call.in) fill(array, 0);
  }
};

struct Lars {
  float eta = 0;
  float eps = 0;
  float rescale_grad = 1;

  void fields(Fields& f) {
    f("eta", eta, "A factor on every rate that is scaled.").required();
    f("eps", eps, "Added to the divisor.").required();
    f("rescale_grad", rescale_grad, "The gradients count as multiplied by this.");
  }
  void infer(Inference& io) const { io.same_shape(); }

  template <class T>
  void compute(const KernelCall& call) const {
    for (int64_t index = 0; index < call.out[0].elements(); ++index) {
      const T rate = call.input<T>(0)[index];
      const T weight_norm = std::sqrt(call.input<T>(1)[index]);
      const T gradient_norm = std::sqrt(call.input<T>(2)[index]);
      const T divisor = (rescale_grad * gradient_norm) + (call.input<T>(3)[index] * weight_norm) + eps;
      call.output<T>(0)[index] =
          weight_norm > 0 && gradient_norm > 0 ? rate * eta * weight_norm / divisor : rate;
    }
  }
};

const Family family([] {
  declare<AllFinite>("all_finite", "1 if no element is infinite or NaN, else 0.").zero_gradient();
  declare("multi_all_finite", "1 if no element of any input is infinite or NaN, else 0.", AllFinite{{}, true})
      .zero_gradient();
  declare<SumsOfSquares>("multi_sum_sq", "The sum of the squares of each input, in float32.");
  declare<ResetArrays>("reset_arrays", "Sets all inputs to zero in place.").zero_gradient();
  declare<Lars>("multi_lars",
                "Scales each learning rate by `eta * |weight| / (|grad| + wd * |weight| + eps)`, unless a "
                "norm is zero.")
      .inputs({"lrs", "weights_sum_sq", "grads_sum_sq", "wds"})
      .in_place();
});

}  // namespace
}  // namespace mx
