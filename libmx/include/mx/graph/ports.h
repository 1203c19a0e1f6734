#pragma once

#include <string>
#include <vector>

#include "mx/common/dtype.h"

namespace mx {

/// How an input's dtype relates to the one that an operator's other inputs and outputs share.
enum class DTypeRule : uint8_t { same, same_unless_given, any };

enum class Mutation : uint8_t { never, in_training, always };

struct InputPort {
  /// Leaves the input out unless `condition` holds. Bindings still list it.
  InputPort& only_if(bool condition);
  /// For indices and masks, whose dtype is their own.
  InputPort& any_dtype();
  /// For labels: any dtype, and inference assumes the shared one where none is given.
  InputPort& usually_same_dtype();
  /// A learned weight or a statistic. Inference programs cache what they compute from these.
  InputPort& parameter();
  /// The kernel writes to it. In a symbol this makes it an auxiliary state.
  InputPort& mutated(Mutation when = Mutation::always);
  /// The `__init__` tag of a variable that feeds it, as JSON text.
  InputPort& initialized_by(const char* json);
  /// Bindings list it after the settings, as MXNet does for a few operators.
  InputPort& listed_last();
  /// Keeps it out of the list for bindings, where an empty variadic port stands for it.
  InputPort& unlisted();

  std::string name;
  const char* doc = "";
  const char* initializer = nullptr;
  DTypeRule dtype_rule = DTypeRule::same;
  Mutation mutation = Mutation::never;
  bool is_parameter = false;
  bool is_present = true;
  bool is_listed = true;
  bool is_listed_last = false;
  int64_t copies = -1;  ///< For a variadic port, the number of inputs that it stands for.
};

struct OutputPort {
  /// Keeps the output from users while `condition` holds. Hidden outputs come last.
  OutputPort& hidden(bool condition = true);
  /// Gives it a dtype of its own.
  OutputPort& of_dtype(DType own);
  /// Lets it be the very memory of `input`, like `Declaration::in_place` but for any output.
  OutputPort& in_place_of(int input);

  std::string name;
  DType dtype = DType::unknown;
  bool is_hidden = false;
  int in_place_input = -1;
};

/// The inputs and outputs of an operator, which may depend on its settings.
class Ports {
 public:
  InputPort& input(std::string name, const char* doc = "");
  /// `count` inputs called arg0, arg1, ..., which bindings list as one array `name`.
  InputPort& variadic(std::string name, int64_t count, const char* doc = "");
  /// Without any call of this there is one output, called "output".
  OutputPort& output(std::string name);
  /// `count` outputs called output0, output1, ...
  void numbered_outputs(int64_t count);

  /// Drops absent inputs and spells out variadic ones.
  void resolve();

  std::vector<InputPort> inputs;
  std::vector<OutputPort> outputs;
};

}  // namespace mx
