#include "elementwise.h"

#include "mx/common/parallel.h"
#include "mx/graph/scalar.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/tiling.h"

namespace mx {
namespace {

struct WithScalar {
  ElementLoops loops;
  ElementwiseGradient rule;
  bool scalar_is_first = false;
  bool multiplies = false;
  Scalar scalar = 1;
  bool is_int = true;

  void fields(Fields& f) {
    f("scalar", scalar, "The other argument.");
    f("is_int", is_int,
      "An array of integers gives integers, rounded towards zero; otherwise it gives float64.");
  }

  void infer(Inference& io) const { io.same_shape(); }

  void infer_dtypes(Inference& io) const {
    const DType given = io.dtype(0);
    if (is_floating(given) || (is_int && given != DType::boolean)) return io.dtypes_by_ports();
    if (given != DType::unknown) io.set_output_dtype(0, is_int ? DType::int64 : DType::float64);
  }

  bool is_comparison() const { return !rule; }

  // Frontends spell `-x` as `x * -1`, so that must wrap for uint8 too.
  bool negates() const { return multiplies && scalar.real() == -1; }

  double rounded_to(DType dtype) const {
    double value = scalar.real();
    double room = 0;
    convert_elements(&value, DType::float64, &room, dtype, 1);
    convert_elements(&room, dtype, &value, DType::float64, 1);
    return value;
  }

  /// Whether the scalar acts like an array of `dtype`.
  bool is_plain(DType dtype) const {
    if (!is_floating(dtype)) return (scalar.integer() && scalar.fits(dtype)) || negates();
    // Within its range, even bfloat16 rounds by less than this.
    return !(std::abs(rounded_to(dtype) - scalar.real()) > std::abs(scalar.real()) / 256);
  }

  void apply(const View& data, const View& number, const View& output, DType precision) const {
    map_elements(loops, scalar_is_first ? std::array{number, data} : std::array{data, number}, output,
                 precision);
  }

  void run_on_floats(const View& data, const View& output) const {
    // A comparison must see the scalar as the array would hold it, or 0.1 would not equal 0.1.
    const DType precision = is_comparison() ? data.dtype : compute_dtype(data.dtype);
    const double exact = scalar.real();
    const double rounded = rounded_to(precision);
    const bool is_lost = std::isinf(rounded) != std::isinf(exact) || (rounded == 0) != (exact == 0);
    apply(data, view_of(is_lost ? &exact : &rounded), output, is_lost ? DType::float64 : precision);
  }

  // With a scalar that is no value of the dtype, no result may wrap.
  void run_checked(const View& data, const View& output, bool is_trial = false) const {
    // A failure must not leave the data half changed.
    if (!is_trial && data.data == output.data) run_checked(data, output, true);
    const int64_t elements = data.elements();
    parallel_each(ceil_div(elements, tile_capacity), tile_capacity, [&](int64_t tile) {
      const int64_t first = tile * tile_capacity;
      const int64_t count = std::min(tile_capacity, elements - first);
      const View part = part_of(data, first, count);
      if (data.dtype == DType::int64) checked_magnitude(part);
      PerTile<double> room;
      const View results = view_of(room.data(), part.shape);
      apply(part, scalar.view(), results, DType::float64);
      PerTile<int64_t> unused;
      copy_results(results,
                   is_trial ? View{unused.data(), part.shape, output.dtype} : part_of(output, first, count));
    });
  }

  void run(const KernelCall& call) const {
    const View& data = call.in[0];
    const View& output = call.out[0];
    if (is_floating(data.dtype)) return run_on_floats(data, output);
    if (is_comparison()) {
      if (scalar.integer()) return apply(data, scalar.view(), output, DType::int64);
      // The largest int64 round up to 2^63 itself.
      const double number = scalar.real() == 0x1p63 ? 0x1p64 : scalar.real();
      return apply(data, view_of(&number), output, DType::float64);
    }
    is_plain(output.dtype) ? apply(data, scalar.view(), output, output.dtype) : run_checked(data, output);
  }

  Value gradient(const Grad& g) const {
    if (negates()) return -g.dy;
    const DType dtype = is_plain(g.y.dtype()) ? g.y.dtype() : DType::float64;
    Grad both = g;
    both.y = cast(g.y, dtype);
    both.dy = cast(g.dy, dtype);
    both.in = {cast(g.x, dtype), filled_like(both.y, {}, scalar, "scalar")};
    if (scalar_is_first) std::swap(both.in[0], both.in[1]);
    both.x = both.in[0];
    return broadcast_to(rule(both)[scalar_is_first ? 1 : 0], g.x.shape());
  }
};

Declaration add_aliases(Declaration declaration, std::initializer_list<const char*> names) {
  for (const char* alias : std::span(names).subspan(1)) declaration.aliases({alias});
  return declaration;
}

}  // namespace

void Elementwise::infer(Inference& io) const {
  if (!broadcasts) return io.same_shape();
  Shape shape;
  for (int input = 0; input < io.input_count(); ++input) {
    if (!io.partial_input(input).has_rank()) return;
    shape = broadcast_shapes(shape, io.partial_input(input));
  }
  io.set_output(0, shape);
}

void Elementwise::run(const KernelCall& call) const { run_elementwise(loops, call); }

Values Elementwise::gradient(const Grad& g) const {
  Values gradients = rule(g);
  for (size_t input = 0; input < gradients.size(); ++input) {
    if (gradients[input])
      gradients[input] = sum_to(broadcast_to(gradients[input], g.y.shape()), g.in[input].shape());
  }
  return gradients;
}

void run_elementwise(const ElementLoops& loops, const KernelCall& call,
                     std::initializer_list<double> scalars) {
  if (scalars.size() == 0) return map_elements(loops, call.in, call.out[0], call.out[0].dtype);
  SmallVector<View, most_elementwise_inputs> operands(call.in.begin(), call.in.end());
  for (const double& scalar : scalars) operands.push_back(view_of(&scalar));
  map_elements(loops, operands, call.out[0], call.out[0].dtype);
}

Declaration declare_elementwise(const char* name, const char* doc, const Elementwise& op) {
  Declaration declaration = declare(name, doc, op).elementwise();
  if (!op.rule) declaration.zero_gradient();
  if (op.fused.kind != Activation::Kind::none) declaration.epilogue(EpilogueRole::activation);
  return declaration;
}

Declaration declare_unary(const char* name, const char* doc, const ElementLoops& loops,
                          Value (*gradient)(const Grad&), Activation::Kind fused) {
  ElementwiseGradient rule;
  if (gradient != nullptr) rule = [gradient](const Grad& g) { return Values{gradient(g)}; };
  return declare_elementwise(name, doc, {loops, rule, false, {fused}});
}

void declare_binary(const BinaryForms& forms, const char* doc, const ElementLoops& loops,
                    const ElementwiseGradient& gradient) {
  const auto on_arrays = [&](std::initializer_list<const char*> names, bool broadcasts, const char* note) {
    if (names.size() == 0) return;
    Declaration declaration =
        declare_elementwise(*names.begin(), text(doc, note).c_str(), {loops, gradient, broadcasts});
    if (forms.is_commutative) declaration.commutative();
    if (!broadcasts && forms.broadcast.size() > 0) declaration.general_form(*forms.broadcast.begin());
    add_aliases(declaration, names).inputs({"lhs", "rhs"}).epilogue(forms.epilogue).yields(forms.yields);
  };
  const auto with_scalar = [&](std::initializer_list<const char*> names, bool scalar_is_first,
                               const char* note) {
    if (names.size() == 0) return;
    const bool multiplies = std::string_view(*names.begin()) == "_mul_scalar";
    Declaration declaration = declare(*names.begin(), text(doc, note).c_str(),
                                      WithScalar{loops, gradient, scalar_is_first, multiplies});
    if (!gradient) declaration.zero_gradient();
    add_aliases(declaration, names).elementwise().yields(forms.yields);
  };
  on_arrays(forms.same_shape, false, " The arrays have one shape.");
  on_arrays(forms.broadcast, true, " The arrays broadcast.");
  with_scalar(forms.scalar, false, " The second argument is a scalar.");
  with_scalar(forms.reversed_scalar, true, " The first argument is a scalar.");
}

}  // namespace mx
