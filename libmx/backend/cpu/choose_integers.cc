#include <ranges>

#include "mx/operator/expression.h"
#include "passes.h"
#include "peephole.h"

namespace mx {
namespace {

bool is_for_all(const Coding& coding) {
  return has_one_element(coding.scale) && has_one_element(coding.zero_point);
}

class IntegerChooser : Peephole {
 public:
  using Peephole::Peephole;

  Graph run() {
    return Peephole::run([&](const Step& step, const Values& in) -> Value {
      const Operator& op = *step.op;
      if (op.name() == quantize_name) return requantized(in[0], {in[1], in[2]});
      if (in.empty() || op.traits().is_elementwise || op.traits().is_view) return {};
      const Quantized data = integers_of(in[0]);
      if (!data || !is_for_all(data.coding)) return {};
      if (in.size() == 1) return pool_integers(op, data);
      const Quantized weight = op.traits().is_heavy ? filters_of(in[1]) : Quantized();
      return weight ? multiply_integers(op, data, weight, in.size() > 2 ? in[2] : Value()) : Value();
    });
  }

 private:
  // Its inference checks for each new shape that there is one element.
  Value simplified(const Value& part) {
    if (!has_one_element(part)) return part;
    const Value first = origin(part);
    return first.rank() == 0 ? first : call("_internal_reshape", {first}, {{"shape", Dims()}});
  }

  // The integers that `x` was dequantised from, moved as it was since.
  Quantized integers_of(Value x) {
    std::vector<OperatorRef> moves;
    Maker made = maker(x);
    for (; made.only_moves(); made = maker(x)) {
      moves.push_back(made.op);
      x = made.operands[0];
    }
    if (!made.is(dequantize_name) || made.operands[0].example_shape() != x.example_shape()) return {};
    Quantized found{made.operands[0], {simplified(made.operands[1]), simplified(made.operands[2])}};
    for (const OperatorRef& move : std::views::reverse(moves)) {
      for (Value* part : {&found.coding.scale, &found.coding.zero_point}) {
        if (has_one_element(*part)) continue;
        if (move->traits().is_view || part->rank() != found.integers.rank()) return {};
        *part = call_all(move, {*part})[0];
      }
      found.integers = call_all(move, {found.integers})[0];
    }
    return found;
  }

  // With one scale and zero point, or a vector of them along the first axis.
  Quantized filters_of(const Value& weight) {
    if (weight.is_resizable()) return {};
    Quantized found = integers_of(weight);
    for (Value* part : {&found.coding.scale, &found.coding.zero_point}) {
      if (!found || has_one_element(*part)) continue;
      const Shape& shape = part->shape();
      if (shape.rank() != weight.rank() || shape[0] != shape.elements()) return {};
      *part = reshape(*part, {shape[0]});
    }
    return found;
  }

  // Each part of a concatenation is quantised by the kernel that makes it.
  Value requantized(const Value& x, const Coding& coding) {
    if (!is_for_all(coding) || std::max(coding.scale.rank(), coding.zero_point.rank()) > x.rank()) return {};
    if (const Quantized given = integers_of(x);
        given && is_for_all(given.coding) && are_same(given.coding, coding))
      return given.integers;
    Maker made = maker(x);
    if (made.is("broadcast_div") && is_per_row(made.operands[1], made.operands[0]) &&
        origin(coding.scale).known_number() == 1)
      return quantize(made.operands[0], {made.operands[1], coding.zero_point});
    if (!made.op || !made.op->traits().is_concatenation) return {};
    for (Value& part : made.operands) {
      const Value kept = requantized(part, coding);
      part = kept ? kept : quantize(part, coding);
    }
    return call_all(made.op, made.operands)[0];
  }
};

}  // namespace

Graph choose_integers(const Graph& graph) { return IntegerChooser(graph).run(); }

}  // namespace mx
