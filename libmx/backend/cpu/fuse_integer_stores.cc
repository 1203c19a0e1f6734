#include "mx/operator/expression.h"
#include "mx/operator/integer_store.h"
#include "passes.h"
#include "peephole.h"

namespace mx {
namespace {

bool can_activate(const IntegerStore& store) {
  return store.is_float && store.activation.kind == Activation::Kind::none && !store.coding;
}
bool can_add_residual(const IntegerStore& store) { return can_activate(store) && !store.residual; }
bool can_scale(const IntegerStore& store) { return can_add_residual(store) && !store.rounding; }

// Returns false if the store is past that point.
bool scale_and_shift(IntegerStore& store, const Value& scale, const Value& shift) {
  if (!store.is_float && !scale && !store.integer_bias) {
    store.integer_bias = shift;
    return true;
  }
  if (!can_scale(store)) return false;
  if (scale) store.multiplier = store.multiplier ? store.multiplier * scale : scale;
  if (scale && store.bias) store.bias = store.bias * scale;
  if (shift) store.bias = store.bias ? store.bias + shift : shift;
  return true;
}

bool apply_line(IntegerStore& store, const Value& x, const Line& line) {
  if (store.activation.kind == Activation::Kind::hard_swish && !store.coding) {
    store.activation = followed_by(store.activation, line);
    return true;
  }
  return store.is_float && scale_and_shift(store, line.scale == 1 ? Value() : scalar_like(x, line.scale),
                                           line.shift == 0 ? Value() : scalar_like(x, line.shift));
}

class StoreFuser : Peephole {
 public:
  explicit StoreFuser(const Graph& source) : Peephole(source), source_(source), flow_(source) {}

  Graph run() {
    return Peephole::run([&](const Step& step, const Values& in) -> Value {
      if (!step.op->traits().is_elementwise && step.op->traits().epilogue == EpilogueRole::none &&
          step.op->name() != "Cast")
        return {};
      const size_t places = step.op->traits().is_commutative ? in.size() : std::min<size_t>(in.size(), 1);
      // A product saves more than a mere conversion does.
      for (const bool wants_product : {true, false}) {
        for (size_t place = 0; place < places; ++place) {
          if (source_.types[step.inputs[place]].shape != source_.types[step.outputs[0]].shape) continue;
          std::optional<IntegerStep> kernel = wants_product ? product_making(step.inputs[place], in[place])
                                                            : rescaling_making(step.inputs[place], in[place]);
          if (kernel && absorb(kernel->store, step, in, place)) return kernel->apply();
        }
      }
      return {};
    });
  }

 private:
  std::optional<IntegerStep> kernel_making(const Value& value) {
    const Maker made = maker(value);
    return made.op ? IntegerStep::of(made.op, made.operands, made.place) : std::nullopt;
  }

  // `id` is the source's name for `value`.
  std::optional<IntegerStep> product_making(ValueId id, const Value& value) {
    std::optional<IntegerStep> kernel = flow_.reads(id) == 1 ? kernel_making(value) : std::nullopt;
    if (!kernel || kernel->product) return kernel;
    // A product's result that is quantised and at once dequantised need not be stored.
    const Maker made = maker(value);
    if (!made.is(dequantize_name) || flow_.reads(flow_.maker(id)->inputs[0]) != 1) return std::nullopt;
    std::optional<IntegerStep> before = kernel_making(made.operands[0]);
    if (!before || !before->product || !before->store.coding) return std::nullopt;
    IntegerStore& store = before->store;
    const Coding coding = std::exchange(store.coding, {});
    if (!can_scale(store) || !are_same(coding, {made.operands[1], made.operands[2]})) return std::nullopt;
    store.rounding = coding;
    return before;
  }

  // Dequantising again for each reader costs less than storing floats.
  std::optional<IntegerStep> rescaling_making(ValueId id, const Value& value) {
    return flow_.reads(id) == 1 || maker(value).is(dequantize_name) ? kernel_making(value) : std::nullopt;
  }

  // Adds `step`, whose input at `place` is what the store gives so far.
  bool absorb(IntegerStore& store, const Step& step, const Values& in, size_t place) {
    const Operator& op = *step.op;
    const Value& x = in[place];
    const auto is_small = [&](const Value& part) {
      return part.dtype() == x.dtype() &&
             (has_one_element(part) || is_per_channel(part.example_shape(), x.example_shape()));
    };
    if (op.name() == quantize_name) {
      const bool fits = store.is_float && !store.coding && has_one_element(in[1]) && has_one_element(in[2]) &&
                        is_byte(in[2].dtype());
      store.coding = {origin(in[1]), origin(in[2])};
      return fits;
    }
    if (op.name() == "Cast")
      return source_.types[step.outputs[0]].dtype == DType::float32 && !std::exchange(store.is_float, true);
    if (source_.types[step.outputs[0]].dtype != x.dtype()) return false;
    if (const std::optional<Line> line = line_of(op)) return apply_line(store, x, *line);
    const Value other = in.size() == 2 ? in[1 - place] : Value();
    if (op.name() == "broadcast_mul" && is_per_row(other, x) &&
        (other.is_resizable() || !has_one_element(other)))
      return can_scale(store) && !store.bias && !std::exchange(store.row_multiplier, other);
    if (op.name() == "broadcast_mul") return is_small(other) && scale_and_shift(store, other, {});
    switch (op.traits().epilogue) {
      case EpilogueRole::scale_shift:
        return is_small(in[1]) && is_small(in[2]) && scale_and_shift(store, in[1], in[2]);
      case EpilogueRole::sum:
        if (!other) return false;
        // Data that happen to be one row are a residual still.
        if (other.is_resizable() || !is_small(other)) return add_residual(store, x, other);
        return scale_and_shift(store, {}, other);
      case EpilogueRole::activation:
        if (!can_activate(store)) return false;
        store.activation = op.activation();
        return store.activation.kind != Activation::Kind::none;
      case EpilogueRole::none: break;
    }
    return false;
  }

  bool add_residual(IntegerStore& store, const Value& x, const Value& residual) {
    if (!can_add_residual(store) || residual.example_shape() != x.example_shape() ||
        residual.dtype() != x.dtype())
      return false;
    store.residual = residual;
    if (const Maker made = maker(residual); made.is(dequantize_name) && kernel_making(residual)) {
      store.residual = made.operands[0];
      store.residual_coding = {origin(made.operands[1]), origin(made.operands[2])};
    }
    return true;
  }

  const Graph& source_;
  Dataflow flow_;
};

}  // namespace

Graph fuse_integer_stores(const Graph& graph) { return StoreFuser(graph).run(); }

}  // namespace mx
