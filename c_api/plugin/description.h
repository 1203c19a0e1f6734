#pragma once

#include "mx/operator/backward_layout.h"
#include "mx/plugin.h"

namespace mx::plugin {

/// The value of one attribute, in the member that its type says.
struct Setting {
  int64_t integer = 0;
  double real = 0;
  bool flag = false;
  std::string word;
  Dims integers;
};

/// One operator of a plugin, checked.
class Description {
 public:
  /// Fails on anything that would not work.
  explicit Description(const MXPluginOperator& given);

  /// Lists the attributes, which are parsed into `settings`.
  void fields(Fields& fields, std::vector<Setting>& settings) const;
  /// What the plugin sees of `settings`, which must stay. Fails on a word that is not among the choices.
  std::vector<MXPluginValue> values_of(const std::vector<Setting>& settings) const;
  void ports(Ports& ports) const;
  BackwardNeeds backward_needs() const;

  /// Fails if there is none.
  const MXPluginKernel& kernel_for(DType dtype) const;
  bool has(MXPluginOperatorFlag flag) const { return (raw.flags & flag) != 0; }
  bool has_backward() const;
  /// Whether it needs an OperatorState, and so cannot be compiled.
  bool runs_on_arrays() const { return has(MX_PLUGIN_TAKES_ARRAYS) || raw.create_state != nullptr; }

  MXPluginOperator raw{};
  std::vector<MXPluginPort> all_ports;  ///< The inputs, then the outputs.
  std::vector<DType> fixed_dtypes;      ///< For each port; unknown where it has none.
  int leading_port = 0;                 ///< The one whose dtype picks the kernel.
  std::vector<Setting> defaults;

  Definition forward;
  Definition backward;  ///< Not in the registry, so that only the gradient gives it operands.

 private:
  void read_ports();
  void read_attributes();
  void read_kernels();

  std::vector<MXPluginKernel> kernels_;
  std::vector<std::string> choice_sets_;  // by attribute, as bindings expect them
};

/// Fills in `description.forward` and `description.backward`.
void define_operators(Description& description);

}  // namespace mx::plugin
