#pragma once

#include "callback_list.h"
#include "mx/ndarray/array_operator.h"

namespace mx {

/// The callbacks that describe one `Custom` operator, in the library's terms. The operator's inputs are the
/// arguments, then the auxiliary states.
class Property {
 public:
  /// Asks the creator that is registered for `op_type`.
  Property(const std::string& op_type, const Attributes& attributes);
  Property(std::string op_type, const MXCallbackList& callbacks);

  void infer_shapes(Inference& io) const;
  void infer_dtypes(Inference& io) const;
  BackwardNeeds backward_needs() const;
  /// Zeros for the outputs, or for the gradients of the arguments, in the storage that the callbacks ask for.
  Arrays make_outputs(const ArrayCall& call, Context context) const;
  Arrays make_gradients(const ArrayCall& call, Context context) const;
  MXCallbackList create_operator(const ArrayCall& call, Context context) const;

  const std::string op_type;
  std::vector<std::string> arguments;
  std::vector<std::string> outputs;
  std::vector<std::string> auxiliary;

 private:
  /// One array in the order of the inference callbacks.
  struct Slot {
    bool is_output;
    int index;
  };

  template <class Function, class... Arguments>
  void call(int index, const char* method, Arguments... values) const {
    callbacks_.call<Function>(index, text(op_type, ".", method), values...);
  }
  std::vector<std::string> list(int index, const char* method) const;
  int slot_count() const { return static_cast<int>(slots_.size()); }

  CallbackList callbacks_;
  std::vector<Slot> slots_;
};

}  // namespace mx
