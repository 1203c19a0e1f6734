#include "handles.h"
#include "mx/io/images.h"
#include "mx/ndarray/invoke.h"

using namespace mx;

namespace {

constexpr int arrays_first_and_target_may_be_none = 5;

/// Each writes one array. All but `_imdecode` are operators too, whose attributes are the scalars.
struct Function {
  std::vector<Definition::Argument> describe() const {
    std::vector<Definition::Argument> all;
    for (const char* array : arrays) all.push_back({array, "NDArray", ""});
    for (const char* scalar : scalars) all.push_back({scalar, scalar_type, ""});
    return all;
  }

  const char* name;
  const char* doc;
  std::vector<const char*> arrays;
  std::vector<const char*> scalars;
  const char* scalar_type = "";
  ReturnedArguments arguments{describe()};
};

std::vector<FunctionHandle>& functions() {
  static auto* const all = new std::vector<FunctionHandle>{
      new Function{"_set_value", "Sets every element.", {}, {"src"}, "real_t"},
      new Function{
          "_onehot_encode", "One-hot rows for the indices `lhs`, shaped like `rhs`.", {"lhs", "rhs"}},
      new Function{"fill_element_0index",
                   "`lhs`, with element `rhs[i]` of each row `i` set to `mhs[i]`.",
                   {"lhs", "mhs", "rhs"}},
      new Function{"_imdecode",
                   "Decodes and crops an image, subtracts `mean`, and stores it as example `index`.",
                   {"mean"},
                   {"index", "x0", "y0", "x1", "y1", "c", "size"},
                   "int"}};
  return *all;
}

const Function& function_of(FunctionHandle handle) {
  require(std::ranges::count(functions(), handle) > 0,
          "argument fun must be a function, as from MXGetFunction");
  return *static_cast<const Function*>(handle);
}

NDArray decode(const NDArray& mean, std::span<const float> scalars, const char* bytes,
               const NDArray& target) {
  Dims whole;
  for (const float scalar : scalars) {
    require(scalar >= 0 && scalar <= 0x1p31F, "_imdecode: the numbers must be from 0 to 2^31, not ", scalar);
    whole.push_back(static_cast<int64_t>(scalar));
  }
  const io::ImagePart part{whole[1], whole[2], whole[3], whole[4], whole[5]};
  NDArray planes = io::decode_to_planes({bytes, static_cast<size_t>(whole[6])}, part, mean);
  if (target.is_none()) return planes;
  invoke("_copyto", {&planes, 1}, {}, target.shape().rank() == 4 ? target.at(whole[0]) : target);
  return target;
}

}  // namespace

int MXListFunctions(uint32_t* out_size, FunctionHandle** out_array) {
  return guard([&] { give_listing(functions(), out_size, out_array); });
}

int MXGetFunction(const char* name, FunctionHandle* out) {
  return guard([&] {
    const std::string wanted = read_text(name, "name");
    const auto found =
        std::ranges::find(functions(), wanted, [](FunctionHandle each) { return function_of(each).name; });
    deref(out, "out") = found == functions().end() ? nullptr : *found;
  });
}

int MXFuncGetInfo(FunctionHandle fun, const char** name, const char** description, uint32_t* num_args,
                  const char*** arg_names, const char*** arg_type_infos, const char*** arg_descriptions,
                  const char** return_type) {
  return guard([&] {
    const Function& function = function_of(fun);
    deref(name, "name") = function.name;
    deref(description, "description") = function.doc;
    function.arguments.give(num_args, arg_names, arg_type_infos, arg_descriptions);
    if (return_type != nullptr) *return_type = "";
  });
}

int MXFuncDescribe(FunctionHandle fun, uint32_t* num_use_vars, uint32_t* num_scalars,
                   uint32_t* num_mutate_vars, int* type_mask) {
  return guard([&] {
    const Function& function = function_of(fun);
    deref(num_use_vars, "num_use_vars") = function.arrays.size();
    deref(num_scalars, "num_scalars") = function.scalars.size();
    deref(num_mutate_vars, "num_mutate_vars") = 1;
    deref(type_mask, "type_mask") = function.arrays.empty() ? 0 : arrays_first_and_target_may_be_none;
  });
}

int MXFuncInvoke(FunctionHandle fun, NDArrayHandle* use_vars, float* scalar_args,
                 NDArrayHandle* mutate_vars) {
  return MXFuncInvokeEx(fun, use_vars, scalar_args, mutate_vars, 0, nullptr, nullptr);
}

int MXFuncInvokeEx(FunctionHandle fun, NDArrayHandle* use_vars, float* scalar_args,
                   NDArrayHandle* mutate_vars, int num_params, char** /*param_keys*/, char** param_vals) {
  return guard([&] {
    const Function& function = function_of(fun);
    const std::vector<NDArray> inputs = unwrap_arrays(use_vars, std::ssize(function.arrays), "use_vars");
    const std::span scalars = read_list(scalar_args, std::ssize(function.scalars), "scalar_args");
    NDArray& target = unwrap<NDArray>(deref(mutate_vars, "mutate_vars"), "mutate_vars");
    if (function.name == std::string_view("_imdecode")) {
      require(num_params == 1, "_imdecode takes the encoded image as its one parameter");
      target = decode(inputs[0], scalars, &deref(deref(param_vals, "param_vals"), "param_vals[0]"), target);
      return;
    }
    Attributes attributes;
    for (const float scalar : scalars)
      attributes.emplace_back(function.scalars[attributes.size()], double{scalar});
    target = invoke(function.name, inputs, std::move(attributes), target);
  });
}
