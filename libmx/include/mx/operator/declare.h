#pragma once

#include "mx/common/error.h"
#include "mx/graph/registry.h"
#include "mx/operator/expression.h"

/// \file
/// An operator is one struct, whose members are its settings, and one `declare` statement.
/// Only `infer` and one way to compute are required.
///
/// | method | purpose |
/// |---|---|
/// | `void fields(Fields&)` | Lists the settings. |
/// | `void validate()` | Checks settings against each other, and fills in those that depend on others. |
/// | `void adjust(Traits&) const` | Traits that depend on the settings. |
/// | `void ports(Ports&) const` | Inputs and outputs, if `Declaration::inputs` cannot say them. |
/// | `void infer(Inference&) const` | Shapes. |
/// | `void infer_dtypes(Inference&) const` | Dtypes, if the ports cannot say them. |
/// | `void run(const KernelCall&) const` | A kernel that handles dtypes itself. |
/// | `template <class T> void compute(const KernelCall&) const` | A kernel on float or on double alone. |
/// | `PreparedKernel prepare(Types) const` | A kernel that builds tables first. |
/// | `Values expand(const Call&) const` | The same result from other operators. |
/// | `Values gradient(const Grad&) const` | The gradient of a kernel or a view. |
/// | `bool move_channels_last(const Shape& data)` | Changes the settings for the layout pass, if it can. |
/// | `Value fuse(const Call&, const Epilogue&) const` | For the fusion pass. |
/// | `Activation activation() const` | With EpilogueRole::activation. |
/// | `std::optional<SlidingKernel> sliding(Types) const` | For running in bands. |
/// | `Dims permutation(int rank) const` | The order of axes, if it only transposes. |
/// | `double multiply_adds(Types inputs, Types outputs) const` | The cost of a product. |
///
/// `compute` sees all operands as double if input 0 is float64 or an integer, and otherwise as float.
/// Alone, `expand` is the implementation; beside a kernel, it is what gets differentiated.
/// `expand` and `gradient` may return a single Value.
///
/// A primitive is an operator that only expansions, gradients and passes use. They fill in its struct and
/// `call` that, so no text is printed or parsed.

namespace mx {

/// An operator from which its definition makes others.
class Prototype : public Operator {
 public:
  /// With the same settings.
  virtual std::unique_ptr<Operator> copy() const = 0;
};

/// Sets the names and traits of a new definition. It starts with one input, "data".
class Declaration {
 public:
  Declaration(const char* name, const char* doc, std::function<std::unique_ptr<Operator>()> make_default);
  Declaration(const char* name, const char* doc, std::unique_ptr<const Prototype> prototype);

  Declaration& aliases(std::initializer_list<const char*> names);
  Declaration& inputs(std::initializer_list<const char*> names);
  /// The setting that bindings fill with the number of variadic inputs.
  Declaration& counted_by(const char* attribute);
  /// Its first arguments are symbols, which arrive in the struct's member `Subgraphs subgraphs`.
  Declaration& subgraphs(std::initializer_list<const char*> names);
  /// Its expansion calls `Graph::read` on an input, and inference need not find the sizes of its outputs.
  Declaration& reads_values() { return set(&Traits::reads_values, true); }
  Declaration& view() { return set(&Traits::is_view, true).in_place(); }
  /// Implies `in_place` for every input.
  Declaration& elementwise() { return set(&Traits::is_elementwise, true).set(&Traits::in_place_inputs, ~0U); }
  Declaration& commutative() { return set(&Traits::is_commutative, true); }
  Declaration& general_form(const char* name);
  Declaration& in_place(std::initializer_list<int> inputs = {0});
  Declaration& random() { return set(&Traits::is_random, true); }
  Declaration& heavy() { return set(&Traits::is_heavy, true); }
  Declaration& loss_head() { return set(&Traits::is_loss_head, true); }
  Declaration& zero_gradient() { return set(&Traits::has_zero_gradient, true); }
  Declaration& concatenation() { return set(&Traits::is_concatenation, true); }
  Declaration& takes_channel_ranges() { return set(&Traits::takes_channel_ranges, true); }
  Declaration& cheap_to_repeat() { return set(&Traits::is_cheap_to_repeat, true); }
  Declaration& epilogue(EpilogueRole role) { return set(&Traits::epilogue, role); }
  Declaration& yields(Yield values) { return set(&Traits::yields, values); }

  const Definition& definition() const { return *definition_; }

 private:
  template <class T>
  Declaration& set(T Traits::* trait, T value) {
    definition_->traits.*trait = value;
    return *this;
  }

  Definition* definition_;
};

namespace detail {

inline Values as_values(Value value) { return {value}; }
inline Values as_values(Values values) { return values; }

/// The dtype that a `compute` kernel works in.
DType floating_compute_dtype(const KernelCall& call);
/// Runs `kernel` with every operand as `dtype`. Others are converted on the way in and out.
void run_converted(const Operator& op, const KernelCall& call, DType dtype,
                   FunctionRef<void(const KernelCall&)> kernel);
void copy_view(const KernelCall& call);
void prepare_and_run(const Operator& op, const KernelCall& call);

/// The definition that was last declared with `Op`.
template <class Op>
inline const Definition* definition_of = nullptr;

// Here `new` stands for make_unique: a type of unique_ptr for each operator adds a tenth to the build's time.
template <class Op>
class Declared final : public Prototype {
 public:
  explicit Declared(Op op) : op_(std::move(op)) {}

  const Op& settings() const { return op_; }

  std::unique_ptr<Operator> copy() const override { return std::unique_ptr<Operator>(new Declared(op_)); }

  Abilities abilities() const override {
    return {has_run || has_compute || has_prepare, has_expand, has_gradient, has_fuse};
  }

  void infer(Inference& io) const override { op_.infer(io); }

  void infer_dtypes(Inference& io) const override {
    if constexpr (requires { &Op::infer_dtypes; }) {
      op_.infer_dtypes(io);
    } else {
      io.dtypes_by_ports();
    }
  }

  void run(const KernelCall& call) const override {
    if constexpr (has_run) {
      op_.run(call);
    } else if constexpr (has_compute) {
      const DType dtype = floating_compute_dtype(call);
      run_converted(*this, call, dtype, [&](const KernelCall& converted) {
        dtype == DType::float32 ? op_.template compute<float>(converted)
                                : op_.template compute<double>(converted);
      });
    } else if constexpr (has_prepare) {
      prepare_and_run(*this, call);
    } else {
      copy_view(call);
    }
  }

  PreparedKernel prepare(Types inputs) const override {
    if constexpr (has_prepare) return op_.prepare(inputs);
    return Operator::prepare(inputs);
  }

  Values expand(const Call& call) const override {
    if constexpr (has_expand) return as_values(op_.expand(call));
    return Operator::expand(call);
  }

  Values gradient(const Grad& g) const override {
    if constexpr (has_gradient) return as_values(op_.gradient(g));
    return {};
  }

  OperatorRef channels_last(const Shape& data) const override {
    if constexpr (requires { &Op::move_channels_last; }) {
      if (Op moved = op_; moved.move_channels_last(data))
        return definition().adopt(std::unique_ptr<Operator>(new Declared(std::move(moved))));
    }
    return nullptr;
  }

  Value fuse(const Call& call, const Epilogue& epilogue) const override {
    if constexpr (has_fuse) return op_.fuse(call, epilogue);
    return {};
  }

  Activation activation() const override {
    if constexpr (requires { &Op::activation; }) return op_.activation();
    return {};
  }

  std::optional<Dims> permutation(int rank) const override {
    if constexpr (requires { &Op::permutation; }) return op_.permutation(rank);
    return std::nullopt;
  }

  std::optional<SlidingKernel> sliding(Types inputs) const override {
    if constexpr (requires { &Op::sliding; }) return op_.sliding(inputs);
    return std::nullopt;
  }

  double multiply_adds(Types inputs, Types outputs) const override {
    if constexpr (requires { &Op::multiply_adds; }) return op_.multiply_adds(inputs, outputs);
    return 0;
  }

 private:
  // By name alone, so that a wrong signature is a compile error and not a method left out.
  static constexpr bool has_run = requires { &Op::run; };
  static constexpr bool has_compute = requires { &Op::template compute<float>; };
  static constexpr bool has_prepare = requires { &Op::prepare; };
  static constexpr bool has_expand = requires { &Op::expand; };
  static constexpr bool has_gradient = requires { &Op::gradient; };
  static constexpr bool has_fuse = requires { &Op::fuse; };

  void fields(Fields& fields) override {
    if constexpr (requires { &Op::fields; }) op_.fields(fields);
  }

  void validate() override {
    if constexpr (requires { op_.subgraphs; }) op_.subgraphs = subgraphs();
    if constexpr (requires { &Op::validate; }) op_.validate();
  }

  void adjust(Traits& traits) const override {
    if constexpr (requires { &Op::adjust; }) op_.adjust(traits);
  }

  bool ports(Ports& ports) const override {
    if constexpr (requires { &Op::ports; }) {
      op_.ports(ports);
      return true;
    }
    return false;
  }

  Op op_;
};

}  // namespace detail

/// Registers `Op` under `name`. Several names can share a struct by starting from different `prototype`s.
/// Primitives are named "_backward_..." or "_internal_...", which keeps them from users.
template <class Op>
Declaration declare(const char* name, const char* doc, const Op& prototype = {}) {
  const Declaration declaration(name, doc,
                                std::unique_ptr<const Prototype>(new detail::Declared<Op>(prototype)));
  detail::definition_of<Op> = &declaration.definition();
  return declaration;
}

/// The operator that has the settings in `op`, whose struct must be declared under one name.
template <class Op>
OperatorRef make_operator(Op op) {
  return detail::definition_of<Op>->adopt(std::unique_ptr<Operator>(new detail::Declared<Op>(std::move(op))));
}

/// Applies that operator to at least one input, and returns its first output.
template <class Op>
  requires(!std::convertible_to<Op, std::string_view>)
Value call(Op op, const Values& inputs) {
  return call_all(make_operator(std::move(op)), inputs)[0];
}

/// The struct behind `op`, or null if that is not an `Op`.
template <class Op>
const Op* settings_of(const Operator& op) {
  const auto* declared = dynamic_cast<const detail::Declared<Op>*>(&op);
  return declared == nullptr ? nullptr : &declared->settings();
}

}  // namespace mx
