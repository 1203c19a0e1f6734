#pragma once

#include <set>

#include "mx/model/model.h"
#include "mx/runtime/executor.h"

namespace mx {

/// A model bound to buffers of fixed shapes. Copies made by `reshaped` share the model and may run on other
/// threads.
class Predictor {
 public:
  /// Callers name the inputs of the whole model even when `symbol` is a part of it.
  Predictor(const Symbol& symbol, const NamedArrays& saved, Context context, Model::Shapes shapes,
            std::map<std::string, DType> dtypes);

  /// The same model with inputs and outputs of its own. Inputs that `shapes` leaves out keep their shape if
  /// that still fits.
  Predictor reshaped(const Model::Shapes& shapes) const;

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
  Predictor(const Predictor& other, Model::Shapes shapes);
  void bind(Context context);

  std::shared_ptr<const Model> model_;
  Model::Shapes shapes_;
  std::map<std::string, DType> dtypes_;
  std::vector<NDArray> arrays_;  // for each of the model's variables
  std::set<std::string> unset_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace mx
