#pragma once

#include "mx/executor/allocate.h"
#include "mx/ndarray/array_file.h"

namespace mx {

/// A model for inference. Copies made by `reshaped` share its weights and may run on other threads.
class Predictor {
 public:
  /// Uses the entries of `saved` called "arg:NAME", "aux:NAME" or "NAME". Other inputs start as zeros.
  Predictor(const Symbol& symbol, const ArrayList& saved, Context context, BindRequest inputs);

  /// The same model with inputs and outputs of its own. Inputs that `shapes` leaves out keep their shape if
  /// that still fits.
  Predictor reshaped(const std::map<std::string, Shape>& shapes) const;

  /// `values` holds elements of the input's own dtype.
  void set_input(const std::string& name, const void* values, size_t count);
  const NDArray& output(size_t index) const;
  Executor& executor() { return *executor_; }

 private:
  Predictor(const Symbol& symbol, std::map<std::string, NDArray> parameters, Context context,
            BindRequest inputs);

  std::map<std::string, NDArray> parameters_;
  BindRequest inputs_;
  std::vector<std::string> argument_names_;
  std::unique_ptr<Executor> executor_;
};

/// The inner outputs called NAME_output, for each of `names`.
Symbol select_layers(const Symbol& symbol, std::span<const std::string> names);

}  // namespace mx
