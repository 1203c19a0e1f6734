#pragma once

#include <map>

#include "mx/ndarray/invoke.h"
#include "mx/operator/backward_layout.h"

/// \file
/// Operators that get arrays instead of views, and so may call other operators and wait. They run at once on
/// the thread that calls them, outside any task, so they hold no lane and no variable and cannot deadlock.
/// Their definitions have the trait `reads_values`, so a program calls them between its compiled segments.

namespace mx {

/// A step that `run_kernel` hands its arrays to.
class ArrayKernel : public Operator {
 public:
  /// New arrays of `types`, one for each output.
  virtual Arrays apply(const Invocation& call, Types types) const = 0;
  void run(const KernelCall& call) const override;
};

void run_array_kernel(const Invocation& call, Types types, Arrays& outputs);

/// The arrays of a forward or backward pass, off the tape. Those that a backward pass does not need are none.
struct ArrayCall {
  Arrays inputs;
  Arrays outputs;
  Arrays out_grads;
  std::vector<TensorType> input_types;
  std::vector<TensorType> output_types;
  bool is_training = false;
};

/// One use of an operator. A backward pass gets the object that ran its forward pass.
class OperatorState {
 public:
  virtual ~OperatorState() = default;

  /// Returns the outputs.
  virtual Arrays forward(const ArrayCall& call) = 0;
  /// Returns a gradient for each input; none where BackwardNeeds leaves it out.
  virtual Arrays backward(const ArrayCall& call) = 0;
};

/// An operator that works through an OperatorState. Its last output, which is hidden, keeps that state alive
/// for the backward pass; ArrayCall and BackwardNeeds leave it out.
class ArrayOperator : public ArrayKernel {
 public:
  virtual std::shared_ptr<OperatorState> make_state(const ArrayCall& call) const = 0;
  /// Mutated inputs reach the backward pass as they are by then, whatever this says.
  virtual BackwardNeeds backward_needs() const = 0;

  Arrays apply(const Invocation& call, Types types) const final;
  Values gradient(const Grad& g) const override;

 protected:
  static void add_state_port(Ports& ports);
  static void infer_state_shape(Inference& io);
};

/// The states that last from one forward pass of an executor to the next. Elsewhere each call gets a new one.
class LastingStates {
 public:
  /// Makes this thread's calls use `states`, or with null no lasting ones.
  class Scope {
   public:
    explicit Scope(LastingStates* states);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    LastingStates* outer_;
  };

  std::shared_ptr<OperatorState> next(const ArrayOperator& op, const ArrayCall& call);

 private:
  struct Kept {
    std::vector<TensorType> input_types;
    std::shared_ptr<OperatorState> state;
  };
  // An operator in a loop has a state for each turn.
  struct Uses {
    std::vector<Kept> kept;
    size_t in_this_pass = 0;
  };

  std::map<const Operator*, Uses> uses_;
};

}  // namespace mx
