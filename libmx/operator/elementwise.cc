#include "elementwise.h"

#include "mx/kernels/convert.h"

namespace mx {
namespace {

struct WithScalar {
  ElementLoops loops;
  ElementwiseGradient rule;
  bool scalar_is_first = false;
  double scalar = 1;
  bool is_int = true;

  void fields(Fields& f) {
    f("scalar", scalar, "The other argument.");
    f("is_int", is_int,
      "Treat the scalar as an integer if the array holds integers; otherwise those give float64.");
  }

  void infer(Inference& io) const { io.same_shape(); }

  void infer_dtypes(Inference& io) const {
    const DType given = io.dtype(0);
    if (is_floating(given) || (is_int && given != DType::boolean)) return io.dtypes_by_ports();
    if (given != DType::unknown) io.set_output_dtype(0, is_int ? DType::int64 : DType::float64);
  }

  void run(const KernelCall& call) const {
    const View& output = call.out[0];
    const double value = is_floating(output.dtype) ? scalar : std::trunc(scalar);
    std::array<View, 2> operands = {call.in[0], view_of(&value)};
    // A comparison must see the scalar as the array would hold it, or 0.1 would not equal 0.1.
    uint16_t half = 0;
    if (!rule && size_of(output.dtype) == sizeof(half)) {
      operands[1] = {&half, {}, output.dtype};
      fill(operands[1], scalar);
    }
    if (scalar_is_first) std::swap(operands[0], operands[1]);
    map_elements(loops, operands, output, output.dtype);
  }

  Value gradient(const Grad& g) const {
    Grad both = g;
    both.in = {cast(g.x, g.y.dtype()), scalar_like(g.y, scalar)};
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

void declare_binary(const BinaryForms& forms, const char* doc, const ElementLoops& loops,
                    const ElementwiseGradient& gradient) {
  const auto on_arrays = [&](std::initializer_list<const char*> names, bool broadcasts, const char* note) {
    if (names.size() == 0) return;
    add_aliases(declare_elementwise(*names.begin(), text(doc, note).c_str(), {loops, gradient, broadcasts}),
                names)
        .inputs({"lhs", "rhs"})
        .epilogue(forms.epilogue);
  };
  const auto with_scalar = [&](std::initializer_list<const char*> names, bool scalar_is_first,
                               const char* note) {
    if (names.size() == 0) return;
    Declaration declaration =
        declare(*names.begin(), text(doc, note).c_str(), WithScalar{loops, gradient, scalar_is_first});
    if (!gradient) declaration.zero_gradient();
    add_aliases(declaration, names).elementwise();
  };
  on_arrays(forms.same_shape, false, " The arrays have one shape.");
  on_arrays(forms.broadcast, true, " The arrays broadcast.");
  with_scalar(forms.scalar, false, " The second argument is a scalar.");
  with_scalar(forms.reversed_scalar, true, " The first argument is a scalar.");
}

}  // namespace mx
