#pragma once

#include <set>

#include "mx/formats/array_file.h"
#include "mx/runtime/allocate.h"

namespace mx {

/// A model for inference. Copies made by `reshaped` share its weights and may run on other threads.
class Predictor {
 public:
  /// Uses the entries of `saved` called "arg:NAME", "aux:NAME" or "NAME". Every weight must be among
  /// those or among `inputs`. Labels and recurrent states start as zeros.
  Predictor(const Symbol& symbol, const ArrayList& saved, Context context, BindRequest inputs);

  /// The same model with inputs and outputs of its own. Inputs that `shapes` leaves out keep their shape if
  /// that still fits.
  Predictor reshaped(const std::map<std::string, Shape>& shapes) const;

  /// `values` holds float32, unless the caller has named a dtype for this input.
  void set_input(const std::string& name, const void* values, size_t count);
  const NDArray& output(size_t index) const;
  /// What `copy_output` writes: float32, unless the caller has named another dtype for some input.
  DType output_dtype(size_t index) const;
  void copy_output(size_t index, void* values, size_t count) const;

  Executor& executor() { return *executor_; }
  /// Fails if an input that was neither saved nor named has not been set.
  void check_inputs_are_set() const;

 private:
  Predictor(const Symbol& symbol, std::map<std::string, NDArray> parameters, Context context,
            BindRequest inputs);

  std::map<std::string, NDArray> parameters_;
  BindRequest inputs_;
  std::vector<std::string> argument_names_;
  std::set<std::string> unset_;
  std::unique_ptr<Executor> executor_;
};

/// The inner outputs called NAME_output, for each of `names`.
Symbol select_layers(const Symbol& symbol, std::span<const std::string> names);

}  // namespace mx
