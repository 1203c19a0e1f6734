#pragma once

#include <memory>

#include "mx/plugin/kernel.hpp"
#include "mx/plugin/signature.hpp"
#include "mx/plugin/value.hpp"

/// \file
/// Turns the struct of an operator into the tables of plugin.h.

namespace mx::plugin {

/// Sets the traits of a new operator; see MXPluginOperatorFlag.
class Declaration {
 public:
  explicit Declaration(MXPluginOperator& op) : op_(op) {}

  Declaration& random() { return with(MX_PLUGIN_RANDOM); }
  Declaration& heavy() { return with(MX_PLUGIN_HEAVY); }

 private:
  Declaration& with(MXPluginOperatorFlag flag) {
    op_.flags |= flag;
    return *this;
  }

  MXPluginOperator& op_;
};

namespace detail {

/// What an MXPluginOperator points to.
struct Tables {
  MXPluginOperator op{};
  Fields fields;
  std::vector<MXPluginPort> inputs;
  std::vector<MXPluginPort> outputs;
  std::vector<MXPluginAttribute> attributes;
  std::vector<MXPluginKernel> kernels;
};

struct Catalog {
  std::vector<void (*)()> families;
  std::deque<Tables> tables;
  std::vector<const MXPluginOperator*> operators;
};

// Hidden, or all plugins of a process would share one. Never destroyed: operators run while it exits.
[[gnu::visibility("hidden")]] inline Catalog& catalog() {
  static auto* const only = new Catalog;
  return *only;
}

template <class Op>
Ports ports_of(const Op& op) {
  Ports ports;
  if constexpr (requires { &Op::ports; }) {
    op.ports(ports);
  } else {
    ports.input("data");
  }
  if (ports.outputs.empty()) ports.output("output");
  return ports;
}

inline Values as_values(const Value& value) { return {value}; }
inline Values as_values(Values values) { return values; }

/// The `settings` of a call, and the C functions that work with them.
template <class Op>
struct Instance {
  template <class Body>
  static int with(MXPluginCall* call, const Body& body) {
    return guard(call, [&] { body(*static_cast<const Instance*>(call->settings)); });
  }

  static int create(MXPluginCall* call) {
    return guard(call, [&] {
      auto made = std::make_unique<Instance>();
      const Ports ports = ports_of(made->op);
      made->inputs = static_cast<int>(ports.inputs.size());
      made->outputs = static_cast<int>(ports.outputs.size());
      if constexpr (requires { &Op::fields; }) {
        Fields fields;
        made->op.fields(fields);
        const MXPluginValue* value = call->attributes;
        for (const Field& field : fields.all()) field.set(*value++);
      }
      if constexpr (requires { &Op::validate; }) made->op.validate();
      call->settings = made.release();
    });
  }

  /// For a method that takes an Inference or a KernelCall.
  template <class Argument, auto method>
  static int pass(MXPluginCall* call) {
    return with(call, [&](const Instance& self) {
      Argument argument(call);
      (self.op.*method)(argument);
    });
  }

  static int apply(MXPluginCall* call) {
    return with(call, [&](const Instance& self) {
      const Values results = as_values(self.op.apply(Call(call, self.inputs)));
      require(std::ssize(results) == self.outputs, "it returns ", results.size(), " values for ",
              self.outputs, " outputs");
      for (int output = 0; output < self.outputs; ++output)
        Value(call, call->outputs[output]).assign(results[output]);
    });
  }

  template <auto method>
  static int differentiate(MXPluginCall* call) {
    return with(call, [&](const Instance& self) {
      const Values results = as_values((self.op.*method)(Grad(call, self.inputs, self.outputs)));
      require(std::ssize(results) <= self.inputs, "it returns ", results.size(), " gradients for ",
              self.inputs, " inputs");
      for (size_t input = 0; input < results.size(); ++input) {
        if (results[input]) Value(call, call->in_grads[input]).assign(results[input]);
      }
    });
  }

  Op op{};
  int inputs = 0;
  int outputs = 0;
};

/// With `void`, the kernel for every dtype.
template <class Op, class T>
MXPluginKernel kernel_of() {
  static_assert(std::is_void_v<T> || dtype_of<T> != DType::unknown, "no dtype has elements of this type");
  using Self = Instance<Op>;
  MXPluginKernel kernel{MX_CPU, static_cast<int>(dtype_of<T>), nullptr, nullptr};
  if constexpr (requires { &Op::apply; }) {
    kernel.forward = Self::apply;
    if constexpr (requires { &Op::apply_backward; })
      kernel.backward = Self::template differentiate<&Op::apply_backward>;
  } else if constexpr (requires { &Op::run; }) {
    kernel.forward = Self::template pass<KernelCall, &Op::run>;
    if constexpr (requires { &Op::run_backward; })
      kernel.backward = Self::template pass<KernelCall, &Op::run_backward>;
  } else {
    kernel.forward = Self::template pass<KernelCall, &Op::template compute<T>>;
    if constexpr (requires { &Op::template compute_backward<T>; })
      kernel.backward = Self::template pass<KernelCall, &Op::template compute_backward<T>>;
  }
  return kernel;
}

template <class Op>
void set_functions(MXPluginOperator& op) {
  using Self = Instance<Op>;
  op.create_settings = Self::create;
  op.destroy_settings = [](void* settings) { delete static_cast<Self*>(settings); };
  if constexpr (requires { &Op::apply; }) op.flags |= MX_PLUGIN_TAKES_ARRAYS;
  if constexpr (requires { &Op::infer; }) op.infer_shape = Self::template pass<Inference, &Op::infer>;
  if constexpr (requires { &Op::infer_dtypes; })
    op.infer_dtype = Self::template pass<Inference, &Op::infer_dtypes>;
  if constexpr (requires { &Op::gradient; }) op.gradient = Self::template differentiate<&Op::gradient>;
  if constexpr (requires { typename Op::State; }) {
    op.create_state = [](MXPluginCall* call) { return guard(call, [&] { call->state = new Op::State(); }); };
    op.destroy_state = [](void* state) { delete static_cast<Op::State*>(state); };
  }
}

}  // namespace detail

/// Adds `Op` under `name`, for the dtypes whose elements are `Types`. Without any, `compute` is made for
/// float and double, and `run` and `apply` get every dtype.
template <class Op, class... Types>
Declaration declare(const char* name, const char* doc) {
  detail::Tables& tables = detail::catalog().tables.emplace_back();
  Op prototype{};
  const Ports ports = detail::ports_of(prototype);
  tables.inputs.assign(ports.inputs.begin(), ports.inputs.end());
  tables.outputs.assign(ports.outputs.begin(), ports.outputs.end());
  if constexpr (requires { &Op::fields; }) prototype.fields(tables.fields);
  for (const Field& field : tables.fields.all()) tables.attributes.push_back(field.describe());
  if constexpr (sizeof...(Types) > 0) {
    tables.kernels = {detail::kernel_of<Op, Types>()...};
  } else if constexpr (requires { &Op::run; } || requires { &Op::apply; }) {
    tables.kernels = {detail::kernel_of<Op, void>()};
  } else {
    tables.kernels = {detail::kernel_of<Op, float>(), detail::kernel_of<Op, double>()};
  }

  MXPluginOperator& op = tables.op;
  op.size = sizeof(op);
  op.name = name;
  op.doc = doc;
  op.num_inputs = static_cast<int>(tables.inputs.size());
  op.num_outputs = static_cast<int>(tables.outputs.size());
  op.num_attributes = static_cast<int>(tables.attributes.size());
  op.num_kernels = static_cast<int>(tables.kernels.size());
  op.inputs = tables.inputs.data();
  op.outputs = tables.outputs.data();
  op.attributes = tables.attributes.data();
  op.kernels = tables.kernels.data();
  detail::set_functions<Op>(op);
  detail::catalog().operators.push_back(&op);
  return Declaration(op);
}

/// A global of this type has `declare_all` called when the plugin is loaded. A plugin may have several.
struct Family {
  explicit Family(void (*declare_all)()) { detail::catalog().families.push_back(declare_all); }
};

}  // namespace mx::plugin

// Weak, so that several files of one plugin may include this.
extern "C" [[gnu::weak]] const MXPlugin* mx_plugin() {
  try {
    static const MXPlugin plugin = [] {
      mx::plugin::detail::Catalog& all = mx::plugin::detail::catalog();
      for (void (*declare_all)() : all.families) declare_all();
      return MXPlugin{MX_PLUGIN_VERSION, sizeof(MXPlugin), static_cast<int>(all.operators.size()),
                      all.operators.data()};
    }();
    return &plugin;
  } catch (...) {
    return nullptr;
  }
}
