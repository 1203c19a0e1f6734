#include "custom/older_operators.h"
#include "handles.h"
#include "mx/formats/symbol_json.h"

using namespace mx;

namespace {

Symbol& symbol_of(SymbolHandle handle) { return unwrap<Symbol>(handle, "symbol"); }

std::vector<Symbol> unwrap_symbols(const SymbolHandle* handles, uint32_t count, const char* name) {
  std::vector<Symbol> symbols;
  for (SymbolHandle handle : read_list(handles, count, name)) symbols.push_back(unwrap<Symbol>(handle, name));
  return symbols;
}

InputKind input_kind(int option) {
  require(option >= 0 && option <= 2, "option must be 0 (all), 1 (arguments) or 2 (auxiliary states), not ",
          option);
  return static_cast<InputKind>(option);
}

SymbolHandle* give_each(const std::vector<Entry>& entries, std::vector<SymbolHandle>& storage) {
  storage.clear();
  NewHandles made;
  for (const Entry& entry : entries) storage.push_back(made.make<Symbol>(std::vector{entry}));
  made.release();
  return storage.data();
}

void give_optional_text(const std::optional<std::string>& value, std::string& storage, const char** out,
                        int* success) {
  storage = value.value_or("");
  deref(out, "out") = value ? storage.c_str() : nullptr;
  deref(success, "success") = static_cast<int>(value.has_value());
}

void list_attributes(SymbolHandle symbol, bool of_all_nodes, ReturnedTexts& storage, uint32_t* out_size,
                     const char*** out) {
  std::vector<std::string> texts;
  for (const auto& [key, value] : symbol_of(symbol).list_attributes(of_all_nodes))
    texts.insert(texts.end(), {key, value});
  storage.give(std::move(texts), out_size, out);
  *out_size /= 2;
}

}  // namespace

int MXSymbolCreateVariable(const char* name, SymbolHandle* out) {
  return guard([&] { give(Symbol::variable(read_text(name, "name")), out); });
}

int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                               const char** vals, SymbolHandle* out) {
  return guard([&] {
    const Definition& definition = unwrap_operator(creator, "creator");
    const Attributes attributes = read_attributes(keys, vals, num_param);
    trust_callback_table(definition, attributes);
    give(Symbol::atomic(definition, attributes), out);
  });
}

int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out) {
  return guard([&] { give(Symbol::group(unwrap_symbols(symbols, num_symbols, "symbols")), out); });
}

int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args) {
  return guard([&] {
    symbol_of(sym).compose(name == nullptr ? std::nullopt : std::optional<std::string>(name),
                           read_texts(keys, keys == nullptr ? 0 : num_args, "keys"),
                           unwrap_symbols(args, num_args, "args"));
  });
}

int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out) {
  return guard([&] { give(symbol_of(symbol).deep_copy(), out); });
}

int MXShallowCopySymbol(SymbolHandle src, SymbolHandle* out) {
  return guard([&] { give(symbol_of(src), out); });
}

int MXSymbolFree(SymbolHandle symbol) { return free_handle<Symbol>(symbol); }

int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out) {
  return guard([&] { give(load_symbol(read_text(fname, "fname")), out); });
}

int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out) {
  return guard([&] { give(symbol_from_json(read_text(json, "json")), out); });
}

int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname) {
  return guard([&] { save_symbol(read_text(fname, "fname"), symbol_of(symbol)); });
}

int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json) {
  return guard([&] { give_text(out_json, "out_json", [&] { return symbol_to_json(symbol_of(symbol)); }); });
}

int MXSymbolRemoveAmpCast(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle) {
  return guard([&] {
    const auto is_amp_cast = [](const Node& node) {
      return node.op->name() == "amp_cast" || node.op->name() == "amp_multicast";
    };
    give(bypass(symbol_of(sym_handle), is_amp_cast), ret_sym_handle, "ret_sym_handle");
  });
}

int MXSymbolPrint(SymbolHandle symbol, const char** out_str) {
  return guard([&] { give_text(out_str, "out_str", [&] { return symbol_of(symbol).describe(); }); });
}

int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success) {
  return guard([&] {
    auto& storage = per_thread([] { return std::string(); });
    give_optional_text(symbol_of(symbol).attribute("name"), storage, out, success);
  });
}

int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success) {
  return guard([&] {
    auto& storage = per_thread([] { return std::string(); });
    give_optional_text(symbol_of(symbol).attribute(read_text(key, "key")), storage, out, success);
  });
}

int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value) {
  return NNSymbolSetAttrs(symbol, 1, &key, &value);
}

int NNSymbolSetAttrs(SymbolHandle symbol, nn_uint num_param, const char** keys, const char** values) {
  return guard([&] {
    const Symbol& target = symbol_of(symbol);
    for (const Attribute& attribute : read_attributes(keys, values, num_param))
      target.set_attribute(attribute.key, attribute.value);
  });
}

int MXSymbolListAttr(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  return guard([&] {
    auto& storage = per_thread([] { return ReturnedTexts(); });
    list_attributes(symbol, true, storage, out_size, out);
  });
}

int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  return guard([&] {
    auto& storage = per_thread([] { return ReturnedTexts(); });
    list_attributes(symbol, false, storage, out_size, out);
  });
}

int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  return NNSymbolListInputNames(symbol, static_cast<int>(InputKind::arguments), out_size, out_str_array);
}

int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  return NNSymbolListInputNames(symbol, static_cast<int>(InputKind::auxiliary), out_size, out_str_array);
}

int NNSymbolListInputNames(SymbolHandle symbol, int option, nn_uint* out_size, const char*** out_str_array) {
  return guard([&] {
    auto& storage = per_thread([] { return std::array<ReturnedTexts, 3>(); });
    const std::vector<std::string> names = symbol_of(symbol).variable_names(input_kind(option));
    storage[option].give(names, out_size, out_str_array);
  });
}

int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  return guard([&] {
    auto& storage = per_thread([] { return ReturnedTexts(); });
    storage.give(symbol_of(symbol).output_names(), out_size, out_str_array);
  });
}

int NNSymbolListInputVariables(SymbolHandle symbol, int option, nn_uint* out_size,
                               SymbolHandle** out_sym_array) {
  return guard([&] {
    auto& storage = per_thread([] { return std::vector<SymbolHandle>(); });
    std::vector<Entry> variables;
    for (const NodeRef& node : symbol_of(symbol).variables(input_kind(option)))
      variables.push_back({node, 0});
    deref(out_size, "out_size") = variables.size();
    SymbolHandle*& target = deref(out_sym_array, "out_sym_array");
    target = give_each(variables, storage);
  });
}

int MXSymbolGetInputSymbols(SymbolHandle sym, SymbolHandle** inputs, int* input_size) {
  return NNSymbolListInputVariables(sym, static_cast<int>(InputKind::all),
                                    reinterpret_cast<nn_uint*>(input_size), inputs);
}

int MXSymbolCutSubgraph(SymbolHandle sym, SymbolHandle** inputs, int* input_size) {
  return guard([&] {
    auto& storage = per_thread([] { return std::vector<SymbolHandle>(); });
    SymbolHandle*& target = deref(inputs, "inputs");
    int& count = deref(input_size, "input_size");
    const std::vector<Entry> cut = cut_subgraph(symbol_of(sym));
    count = static_cast<int>(cut.size());
    target = give_each(cut, storage);
  });
}

int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count) {
  return guard([&] { deref(output_count, "output_count") = symbol_of(symbol).outputs.size(); });
}

int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out) {
  return guard([&] { give(symbol_of(symbol).output(index), out); });
}

int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out) {
  return guard([&] { give(symbol_of(symbol).internals(), out); });
}

int MXSymbolGetChildren(SymbolHandle symbol, SymbolHandle* out) {
  return guard([&] { give(symbol_of(symbol).children(), out); });
}

// The same functions under NNVM's names.
#define MX_ALIAS(alias_name, name) [[gnu::alias(#name)]] decltype(name) alias_name
MX_ALIAS(NNSymbolCreateVariable, MXSymbolCreateVariable);
MX_ALIAS(NNSymbolCreateAtomicSymbol, MXSymbolCreateAtomicSymbol);
MX_ALIAS(NNSymbolCreateGroup, MXSymbolCreateGroup);
MX_ALIAS(NNSymbolCompose, MXSymbolCompose);
MX_ALIAS(NNSymbolCopy, MXSymbolCopy);
MX_ALIAS(NNSymbolFree, MXSymbolFree);
MX_ALIAS(NNSymbolPrint, MXSymbolPrint);
MX_ALIAS(NNSymbolGetAttr, MXSymbolGetAttr);
MX_ALIAS(NNSymbolListOutputNames, MXSymbolListOutputs);
MX_ALIAS(NNSymbolGetNumOutputs, MXSymbolGetNumOutputs);
MX_ALIAS(NNSymbolGetOutput, MXSymbolGetOutput);
MX_ALIAS(NNSymbolGetInternals, MXSymbolGetInternals);
MX_ALIAS(NNSymbolGetChildren, MXSymbolGetChildren);

int NNSymbolListAttrs(SymbolHandle symbol, int recursive_option, nn_uint* out_size, const char*** out) {
  return recursive_option == 0 ? MXSymbolListAttr(symbol, out_size, out)
                               : MXSymbolListAttrShallow(symbol, out_size, out);
}
