#include "handles.h"
#include "mx/autograd/autograd.h"

/// \file
/// MXNet's second way to call an operator. Its Python package takes it for `np.zeros` and `np.tensordot`.

namespace mx {

/// An integer, or else a tuple.
struct PackedObject {
  std::optional<int64_t> integer;
  std::vector<PackedObject> items;
  int depth = 0;

  Dims as_dims() const {
    if (integer) return {*integer};
    Dims dims;
    for (const PackedObject& item : items) {
      require(item.integer.has_value(), "expected a tuple of integers, but it holds another tuple");
      dims.push_back(*item.integer);
    }
    return dims;
  }
};

}  // namespace mx

using namespace mx;

namespace {

enum TypeCode : int { integer_code = 0, none_code = 4, object_code = 8, text_code = 11, array_code = 14 };

struct Packed {
  MXNetValue value{};
  int code = none_code;

  PackedObject object(const char* name) const {
    if (code == integer_code) return {value.v_int64};
    require(code == object_code, name, " must be an integer or a tuple, but has type code ", code);
    return unwrap<PackedObject>(value.v_handle, name);
  }

  const NDArray& array(const char* name) const {
    require(code == array_code, name, " must be an array, but has type code ", code);
    return unwrap<NDArray>(value.v_handle, name);
  }

  std::string text_or(const char* usual, const char* name) const {
    require(code == text_code || code == none_code, name, " must be a string or None, but has type code ",
            code);
    return code == none_code ? usual : read_text(value.v_str, name);
  }
};

using PackedList = std::span<const Packed>;

Packed result_of(PackedObject object) {
  return {{.v_handle = make_handle<PackedObject>(std::move(object))}, object_code};
}

Packed result_of(NDArray array) { return {{.v_handle = make_handle<NDArray>(std::move(array))}, array_code}; }

Packed packed_tuple(PackedList items) {
  PackedObject tuple{.depth = 1};
  for (const Packed& item : items)
    tuple.depth = std::max(tuple.depth, tuple.items.emplace_back(item.object("an item")).depth + 1);
  require(tuple.depth <= 2, "a tuple may hold only integers and tuples of integers");
  return result_of(std::move(tuple));
}

Packed packed_zeros(PackedList in) {
  const Attributes attributes = {{"shape", in[0].object("shape").as_dims()},
                                 {"dtype", in[1].text_or("float32", "dtype")},
                                 {"ctx", in[2].text_or("", "ctx")}};
  return result_of(autograd::apply("_npi_zeros", {}, attributes));
}

Packed packed_tensordot(PackedList in) {
  const std::array arrays = {in[0].array("a"), in[1].array("b")};
  const PackedObject axes = in[2].object("axes");
  if (axes.integer)
    return result_of(autograd::apply("_npi_tensordot_int_axes", arrays, {{"axes", *axes.integer}}));
  require(axes.items.size() == 2, "axes must be an integer, or a pair with the axes of a and those of b");
  const Attributes summed = {{"a_axes_summed", axes.items[0].as_dims()},
                             {"b_axes_summed", axes.items[1].as_dims()}};
  return result_of(autograd::apply("_npi_tensordot", arrays, summed));
}

struct PackedFunction {
  const char* name;
  std::optional<size_t> argument_count;
  Packed (*call)(PackedList);
};

constexpr std::array packed_functions = {
    PackedFunction{"_ADT", {}, packed_tuple},
    PackedFunction{"_Integer", 1, [](PackedList in) { return result_of(in[0].object("the number")); }},
    PackedFunction{"_nop", {}, [](PackedList /*in*/) { return Packed(); }},
    PackedFunction{"_npi.tensordot", 3, packed_tensordot},
    PackedFunction{"_npi.zeros", 3, packed_zeros},
};

const PackedFunction& packed_function_of(MXNetFunctionHandle handle) {
  for (const PackedFunction& function : packed_functions) {
    if (&function == handle) return function;
  }
  fail("argument func must be a packed function, as from MXNetFuncGetGlobal");
}

}  // namespace

int MXNetFuncListGlobalNames(int* out_size, const char*** out_array) {
  return guard([&] {
    static auto names =
        std::apply([](auto... function) { return std::array{function.name...}; }, packed_functions);
    give_listing(names, out_size, out_array);
  });
}

int MXNetFuncGetGlobal(const char* name, MXNetFunctionHandle* out) {
  return guard([&] {
    const auto* found = std::ranges::find(packed_functions, read_text(name, "name"), &PackedFunction::name);
    deref(out, "out") = found == packed_functions.end() ? nullptr : const_cast<PackedFunction*>(found);
  });
}

int MXNetFuncCall(MXNetFunctionHandle func, MXNetValue* arg_values, int* type_codes, int num_args,
                  MXNetValue* ret_val, int* ret_type_code) {
  return guard([&] {
    const PackedFunction& function = packed_function_of(func);
    const std::span codes = read_list(type_codes, num_args, "type_codes");
    std::vector<Packed> arguments;
    for (const MXNetValue value : read_list(arg_values, num_args, "arg_values"))
      arguments.push_back({value, codes[arguments.size()]});
    require(function.argument_count.value_or(arguments.size()) == arguments.size(), function.name, " takes ",
            function.argument_count, " arguments, not ", num_args);
    MXNetValue& value = deref(ret_val, "ret_val");
    int& code = deref(ret_type_code, "ret_type_code");
    const Packed result = function.call(arguments);
    value = result.value;
    code = result.code;
  });
}

int MXNetFuncFree(MXNetFunctionHandle func) {
  return guard([&] {
    if (func != nullptr) packed_function_of(func);
  });
}

int MXNetObjectFree(MXNetObjectHandle obj) { return free_handle<PackedObject>(obj); }
