#include "description.h"

#include <set>

#include "../boundary.h"

namespace mx::plugin {
namespace {

const char* or_empty(const char* words) { return words == nullptr ? "" : words; }

// Bindings make functions and their arguments from these.
void check_name(const char* name, const char* what) {
  const std::string_view word = or_empty(name);
  const auto is_letter = [](char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const bool is_identifier =
      !word.empty() && is_letter(word[0]) && !word.starts_with("__") &&
      std::ranges::all_of(word, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
  require(is_identifier, "'", word, "' cannot name ", what, "; use letters, digits and underscores");
}

void check_argument_names(const MXPluginOperator& op) {
  std::set<std::string_view> taken = {"attr", "name", "out"};
  const auto add = [&](const char* name) {
    check_name(name, "an argument");
    require(taken.insert(name).second, "the argument name '", name, "' is used twice, or by bindings");
  };
  for (const MXPluginPort& port : read_list(op.inputs, op.num_inputs, "inputs")) add(port.name);
  for (const MXPluginAttribute& attribute : read_list(op.attributes, op.num_attributes, "attributes"))
    add(attribute.name);
}

std::vector<std::string> choices_of(const MXPluginAttribute& attribute) {
  std::vector<std::string> words;
  for (const char* const* word = attribute.choices; word != nullptr && *word != nullptr; ++word)
    words.emplace_back(*word);
  return words;
}

int64_t choice_index(const MXPluginAttribute& attribute, const std::string& word, const std::string& set) {
  const std::vector<std::string> words = choices_of(attribute);
  const auto found = std::ranges::find(words, word);
  require(found != words.end(), "attribute ", attribute.name, ": expected one of ", set, ", not '", word,
          "'");
  return found - words.begin();
}

Field& add_field(Fields& f, const MXPluginAttribute& attribute, Setting& setting) {
  const char* doc = or_empty(attribute.doc);
  switch (attribute.type) {
    case MX_PLUGIN_INTEGER: return f(attribute.name, setting.integer, doc);
    case MX_PLUGIN_REAL: return f(attribute.name, setting.real, doc);
    case MX_PLUGIN_BOOLEAN: return f(attribute.name, setting.flag, doc);
    case MX_PLUGIN_INTEGERS: return f(attribute.name, setting.integers, doc);
    case MX_PLUGIN_TEXT:
    case MX_PLUGIN_CHOICE: return f(attribute.name, setting.word, doc);
    default: fail("attribute ", attribute.name, " has the unknown type ", attribute.type);
  }
}

}  // namespace

Description::Description(const MXPluginOperator& given) {
  require(given.size == sizeof(raw), "an operator gives its size as ", given.size, ", but in version ",
          MX_PLUGIN_VERSION, " sizeof(struct MXPluginOperator) is ", sizeof(raw));
  raw = given;
  raw.doc = or_empty(raw.doc);
  check_name(raw.name, "an operator");
  at_place([&] { return raw.name; },
           [&] {
             constexpr uint32_t known = MX_PLUGIN_RANDOM | MX_PLUGIN_HEAVY | MX_PLUGIN_TAKES_ARRAYS;
             require((raw.flags & ~known) == 0, "it has unknown flags");
             check_argument_names(raw);
             read_ports();
             read_attributes();
             read_kernels();
           });
}

void Description::read_ports() {
  const auto add = [&](MXPluginPort port, uint32_t allowed) {
    require((port.flags & ~allowed) == 0, port.name, " has a flag that is not for this side, or unknown");
    if ((port.flags & MX_PLUGIN_MUTATED) != 0)
      port.flags |= MX_PLUGIN_UNUSED_BY_BACKWARD | MX_PLUGIN_NO_GRADIENT;
    const bool is_fixed = port.dtype != nullptr && std::string_view(port.dtype) != "any";
    const std::optional<DType> dtype = is_fixed ? dtype_from_name(port.dtype) : DType::unknown;
    require(dtype.has_value(), port.name, " has the unknown dtype '", or_empty(port.dtype), "'");
    fixed_dtypes.push_back(*dtype);
    all_ports.push_back(port);
  };
  for (const MXPluginPort& port : read_list(raw.inputs, raw.num_inputs, "inputs"))
    add(port, MX_PLUGIN_MUTATED | MX_PLUGIN_UNUSED_BY_BACKWARD | MX_PLUGIN_NO_GRADIENT);

  const std::span outputs = read_list(raw.outputs, raw.num_outputs, "outputs");
  const auto is_visible = [](const MXPluginPort& port) { return (port.flags & MX_PLUGIN_HIDDEN) == 0; };
  require(!outputs.empty() && is_visible(outputs[0]), "it needs at least one visible output");
  require(std::ranges::is_partitioned(outputs, is_visible), "hidden outputs must come last");
  std::set<std::string_view> names;
  for (const MXPluginPort& port : outputs) {
    check_name(port.name, "an output");
    require((port.flags & MX_PLUGIN_IN_PLACE) == 0 || std::ssize(names) < raw.num_inputs, port.name,
            " has no input to be in place of");
    require(names.insert(port.name).second, "two outputs are called ", port.name);
    add(port, MX_PLUGIN_UNUSED_BY_BACKWARD | MX_PLUGIN_HIDDEN | MX_PLUGIN_IN_PLACE);
  }
  const auto shared = std::ranges::find(all_ports, nullptr, &MXPluginPort::dtype);
  leading_port = shared == all_ports.end() ? 0 : static_cast<int>(shared - all_ports.begin());
}

void Description::read_attributes() {
  for (const MXPluginAttribute& attribute : read_list(raw.attributes, raw.num_attributes, "attributes")) {
    Fields one;
    add_field(one, attribute, defaults.emplace_back());
    if (attribute.default_value != nullptr) one.parse({{attribute.name, attribute.default_value}});

    std::string& set = choice_sets_.emplace_back();
    if (attribute.type != MX_PLUGIN_CHOICE) continue;
    std::vector<std::string> words = choices_of(attribute);
    require(!words.empty(), "attribute ", attribute.name, " has no choices");
    std::ranges::sort(words);
    for (const std::string& word : words) set += text(set.empty() ? "{'" : ", '", word, "'");
    set += '}';
    if (attribute.default_value != nullptr) choice_index(attribute, attribute.default_value, set);
  }
}

void Description::read_kernels() {
  for (const MXPluginKernel& kernel : read_list(raw.kernels, raw.num_kernels, "kernels")) {
    require(kernel.forward != nullptr, "a kernel has no forward function");
    require(kernel.backward == nullptr || raw.gradient == nullptr,
            "it has both a backward kernel and a gradient rule");
    if (kernel.dtype != MX_PLUGIN_ANY_DTYPE) dtype_from_code(kernel.dtype);
    if (kernel.device == MX_CPU) kernels_.push_back(kernel);
  }
  require(!kernels_.empty(), "it has no kernel for the CPU");
}

void Description::fields(Fields& fields, std::vector<Setting>& settings) const {
  for (int index = 0; index < raw.num_attributes; ++index) {
    const MXPluginAttribute& attribute = raw.attributes[index];
    Field& field = add_field(fields, attribute, settings[index]);
    if (attribute.default_value == nullptr) field.required();
    if (attribute.type == MX_PLUGIN_CHOICE) field.described_as(choice_sets_[index].c_str());
  }
}

std::vector<MXPluginValue> Description::values_of(const std::vector<Setting>& settings) const {
  std::vector<MXPluginValue> values;
  for (int index = 0; index < raw.num_attributes; ++index) {
    const MXPluginAttribute& attribute = raw.attributes[index];
    const Setting& setting = settings[index];
    MXPluginValue value{setting.integer, setting.real, setting.word.c_str(), setting.integers.data()};
    if (attribute.type == MX_PLUGIN_BOOLEAN) value.integer = setting.flag ? 1 : 0;
    if (attribute.type == MX_PLUGIN_INTEGERS) value.integer = std::ssize(setting.integers);
    if (attribute.type == MX_PLUGIN_CHOICE)
      value.integer = choice_index(attribute, setting.word, choice_sets_[index]);
    values.push_back(value);
  }
  return values;
}

void Description::ports(Ports& ports) const {
  for (int index = 0; index < raw.num_inputs; ++index) {
    const MXPluginPort& port = all_ports[index];
    InputPort& input = ports.input(port.name, or_empty(port.doc));
    if ((port.flags & MX_PLUGIN_MUTATED) != 0) input.mutated();
  }
  for (int index = 0; index < raw.num_outputs; ++index) {
    const MXPluginPort& port = all_ports[raw.num_inputs + index];
    OutputPort& output = ports.output(port.name).hidden((port.flags & MX_PLUGIN_HIDDEN) != 0);
    if ((port.flags & MX_PLUGIN_IN_PLACE) != 0) output.in_place_of(index);
  }
}

BackwardNeeds Description::backward_needs() const {
  BackwardNeeds needs;
  for (int index = 0; index < std::ssize(all_ports); ++index) {
    const auto lacks = [&](MXPluginPortFlag flag) { return (all_ports[index].flags & flag) == 0; };
    if (index < raw.num_inputs) {
      needs.inputs.push_back(lacks(MX_PLUGIN_UNUSED_BY_BACKWARD));
      needs.in_grads.push_back(lacks(MX_PLUGIN_NO_GRADIENT));
    } else {
      needs.outputs.push_back(lacks(MX_PLUGIN_UNUSED_BY_BACKWARD));
      needs.out_grads.push_back(lacks(MX_PLUGIN_HIDDEN));
    }
  }
  return needs;
}

const MXPluginKernel& Description::kernel_for(DType dtype) const {
  for (const int wanted : {static_cast<int>(dtype), MX_PLUGIN_ANY_DTYPE}) {
    const auto found = std::ranges::find(kernels_, wanted, &MXPluginKernel::dtype);
    if (found != kernels_.end()) return *found;
  }
  std::vector<std::string> known;
  for (const MXPluginKernel& kernel : kernels_) known.push_back(text(dtype_from_code(kernel.dtype)));
  fail("it has no kernel for ", dtype, ", only for ", name_list(known));
}

bool Description::has_backward() const {
  return std::ranges::any_of(kernels_,
                             [](const MXPluginKernel& kernel) { return kernel.backward != nullptr; });
}

}  // namespace mx::plugin
