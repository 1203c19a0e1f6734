#pragma once

#include "mx/common/lru_cache.h"
#include "mx/model/files.h"
#include "mx/model/variable_roles.h"
#include "mx/runtime/cached_op.h"

namespace mx {

/// A graph, its weights and their roles. It runs inference on any shapes, for any number of threads at once.
class Model {
 public:
  using Shapes = std::map<std::string, Shape>;

  struct Variable {
    std::string name;
    Role role;
    DType dtype;
    bool takes_any_dtype;  ///< Then `dtype` is only assumed.
    bool is_auxiliary;
    Shape declared;  ///< What an ONNX file demands of an input.
  };

  /// Shares the arrays. Every weight must be among them, or among `inputs`: the variables that callers give
  /// first, whatever they seem to be.
  Model(const Symbol& symbol, const NamedArrays& saved, std::span<const std::string> inputs);
  /// `layers` is as for `select_layers`.
  static Model load(const ModelFiles& files, std::span<const std::string> inputs,
                    std::span<const std::string> layers);
  /// Replaces both files or neither. An ONNX file needs the `shapes` of the inputs, whose unknown sizes stay
  /// dynamic.
  void save(const std::string& path, const Shapes& shapes = {}) const;

  /// Queues a pass, and converts the inputs for it. Ignores the thread's autograd flags.
  Arrays run(const NamedArrays& inputs) const;

  const Symbol& symbol() const { return symbol_; }
  /// The saved arrays that it uses, called "arg:NAME" and "aux:NAME".
  const ArrayList& parameters() const { return parameters_; }
  const std::vector<std::string>& inputs() const { return inputs_; }
  /// Recurrent states, and then labels.
  const std::vector<std::string>& optional_inputs() const { return optional_inputs_; }
  /// The name of an input that is given without one: the inputs, and then the states.
  const std::string& input_at(size_t place) const;
  /// Fails unless `name` is an input, optional or not.
  void check_input_name(const std::string& name) const;

  /// What runs: the symbol without the labels of loss heads.
  const Symbol& graph() const { return graph_; }
  const std::shared_ptr<const Program>& program() const { return shared_->op.program(); }
  /// Those of `graph`, in the order of InputKind::all.
  const std::vector<Variable>& variables() const { return variables_; }
  /// An array for each variable, but none for those whose shapes are given. Calls share them. Shapes are
  /// inferred only on the first call, and for new shapes if there are inputs to make up.
  std::vector<NDArray> arrays_for(const Shapes& given) const;
  /// Infers all shapes, and fails if these do not fit the model. It explains a failure in the user's terms.
  void check_fit(const Shapes& given) const { infer_shapes(given); }

 private:
  using SharedArrays = std::shared_ptr<const std::vector<NDArray>>;

  /// What calls change. Each part is safe for many threads.
  struct Shared {
    Shared(const Symbol& graph, const Attributes& flags);

    CachedOp op;
    LruCache<std::string, SharedArrays> weights;
    LruCache<std::string, SharedArrays> defaults;  ///< For the optional inputs that a call leaves out.
  };

  std::string describe_inputs() const;
  std::vector<Shape> infer_shapes(const Shapes& given) const;
  SharedArrays fit(const Shapes& given, bool weights) const;

  Symbol symbol_;
  Symbol graph_;
  NamedArrays saved_;
  ArrayList parameters_;
  std::vector<std::string> inputs_;
  std::vector<std::string> optional_inputs_;
  size_t state_count_ = 0;
  std::vector<Variable> variables_;
  std::unique_ptr<Shared> shared_;
};

/// The inner outputs called NAME_output, or else NAME, for each of `names`; without any, `symbol` itself.
Symbol select_layers(const Symbol& symbol, std::span<const std::string> names);

/// `array` in `dtype`. Integers are ids, counts or classes, so only from one float to another may it round.
NDArray cast_exactly(const NDArray& array, DType dtype);

}  // namespace mx
