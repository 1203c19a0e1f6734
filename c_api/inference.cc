#include "handles.h"
#include "mx/symbol/type_inference.h"
#include "shapes.h"

using namespace mx;

namespace {

// The types of the variables that a caller means: by name, or without names, the arguments in order.
std::vector<std::vector<TensorType*>> addressed_types(TypeInference& types, uint32_t count,
                                                      const char* const* keys) {
  std::vector<std::vector<TensorType*>> addressed;
  if (keys != nullptr) {
    for (const std::string& key : read_texts(keys, count, "keys")) addressed.push_back(types.named(key));
    return addressed;
  }
  const std::vector<NodeRef> arguments = types.topology().variables(InputKind::arguments);
  require(count <= arguments.size(), "the symbol has ", arguments.size(), " arguments, but got ", count);
  for (const NodeRef& argument : std::span(arguments).first(count))
    addressed.push_back({&types.type(*argument)});
  return addressed;
}

// The types of the arguments, the outputs and the auxiliary states.
std::array<std::vector<TensorType>, 3> reported_types(const Symbol& symbol, const TypeInference& types) {
  std::array<std::vector<TensorType>, 3> lists;
  for (const NodeRef& variable : types.topology().variables(InputKind::all)) {
    lists[types.topology().is_auxiliary(*variable) ? 2 : 0].push_back(types.type(*variable));
  }
  for (const Entry& output : symbol.outputs) lists[1].push_back(types.type(output));
  return lists;
}

template <class Count, class Rank, class Size>
struct ShapeList {
  Count* count;
  const Rank** ranks;
  const Size*** sizes;
};

template <class Rank, class Size>
struct ReturnedShapes {
  std::vector<Rank> ranks;
  std::vector<std::vector<Size>> sizes;
  std::vector<const Size*> pointers;

  template <class Count>
  void give(const std::vector<TensorType>& types, const ShapeList<Count, Rank, Size>& out) {
    *this = {{}, std::vector<std::vector<Size>>(types.size()), {}};
    for (const TensorType& type : types) {
      pointers.push_back(give_dims(shape_to_user(type.shape), sizes[ranks.size()]));
      ranks.push_back(std::is_signed_v<Rank> ? rank_to_user(type.shape) : type.shape.rank());
    }
    deref(out.count, "shape_size") = types.size();
    deref(out.ranks, "shape_ndim") = ranks.data();
    deref(out.sizes, "shape_data") = pointers.data();
  }
};

template <class Count, class Rank, class Size, class Offset>
int infer_shapes(SymbolHandle sym, uint32_t count, const char** keys, const Offset* starts, const Size* sizes,
                 std::initializer_list<ShapeList<Count, Rank, Size>> out, int* complete) {
  return guard([&] {
    const Symbol& symbol = unwrap<Symbol>(sym, "sym");
    TypeInference types(symbol);
    const std::vector<Shape> shapes = read_shapes(count, starts, sizes);
    const auto addressed = addressed_types(types, count, keys);
    for (uint32_t index = 0; index < count; ++index) {
      for (TensorType* type : addressed[index]) type->shape = shapes[index];
    }
    types.infer_shapes();
    auto& storage = per_thread([] { return std::array<ReturnedShapes<Rank, Size>, 3>(); });
    const auto lists = reported_types(symbol, types);
    for (size_t list = 0; list < lists.size(); ++list) storage[list].give(lists[list], out.begin()[list]);
    deref(complete, "complete") = static_cast<int>(types.has_all_shapes());
  });
}

// The Partial calls differ only in always reporting that they are complete.
int as_partial(int status, int* complete) {
  if (status == 0) *complete = 1;
  return status;
}

}  // namespace

int MXSymbolInferShape(SymbolHandle sym, uint32_t num_args, const char** keys, const uint32_t* arg_ind_ptr,
                       const uint32_t* arg_shape_data, uint32_t* in_shape_size,
                       const uint32_t** in_shape_ndim, const uint32_t*** in_shape_data,
                       uint32_t* out_shape_size, const uint32_t** out_shape_ndim,
                       const uint32_t*** out_shape_data, uint32_t* aux_shape_size,
                       const uint32_t** aux_shape_ndim, const uint32_t*** aux_shape_data, int* complete) {
  return infer_shapes<uint32_t, uint32_t, uint32_t>(sym, num_args, keys, arg_ind_ptr, arg_shape_data,
                                                    {{in_shape_size, in_shape_ndim, in_shape_data},
                                                     {out_shape_size, out_shape_ndim, out_shape_data},
                                                     {aux_shape_size, aux_shape_ndim, aux_shape_data}},
                                                    complete);
}

int MXSymbolInferShapeEx(SymbolHandle sym, uint32_t num_args, const char** keys, const uint32_t* arg_ind_ptr,
                         const int* arg_shape_data, uint32_t* in_shape_size, const int** in_shape_ndim,
                         const int*** in_shape_data, uint32_t* out_shape_size, const int** out_shape_ndim,
                         const int*** out_shape_data, uint32_t* aux_shape_size, const int** aux_shape_ndim,
                         const int*** aux_shape_data, int* complete) {
  return infer_shapes<uint32_t, int, int>(sym, num_args, keys, arg_ind_ptr, arg_shape_data,
                                          {{in_shape_size, in_shape_ndim, in_shape_data},
                                           {out_shape_size, out_shape_ndim, out_shape_data},
                                           {aux_shape_size, aux_shape_ndim, aux_shape_data}},
                                          complete);
}

int MXSymbolInferShapeEx64(SymbolHandle sym, uint32_t num_args, const char** keys, const int64_t* arg_ind_ptr,
                           const int64_t* arg_shape_data, size_t* in_shape_size, const int** in_shape_ndim,
                           const int64_t*** in_shape_data, size_t* out_shape_size, const int** out_shape_ndim,
                           const int64_t*** out_shape_data, size_t* aux_shape_size,
                           const int** aux_shape_ndim, const int64_t*** aux_shape_data, int* complete) {
  return infer_shapes<size_t, int, int64_t>(sym, num_args, keys, arg_ind_ptr, arg_shape_data,
                                            {{in_shape_size, in_shape_ndim, in_shape_data},
                                             {out_shape_size, out_shape_ndim, out_shape_data},
                                             {aux_shape_size, aux_shape_ndim, aux_shape_data}},
                                            complete);
}

int MXSymbolInferShapePartial(SymbolHandle sym, uint32_t num_args, const char** keys,
                              const uint32_t* arg_ind_ptr, const uint32_t* arg_shape_data,
                              uint32_t* in_shape_size, const uint32_t** in_shape_ndim,
                              const uint32_t*** in_shape_data, uint32_t* out_shape_size,
                              const uint32_t** out_shape_ndim, const uint32_t*** out_shape_data,
                              uint32_t* aux_shape_size, const uint32_t** aux_shape_ndim,
                              const uint32_t*** aux_shape_data, int* complete) {
  return as_partial(
      MXSymbolInferShape(sym, num_args, keys, arg_ind_ptr, arg_shape_data, in_shape_size, in_shape_ndim,
                         in_shape_data, out_shape_size, out_shape_ndim, out_shape_data, aux_shape_size,
                         aux_shape_ndim, aux_shape_data, complete),
      complete);
}

int MXSymbolInferShapePartialEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                                const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                                uint32_t* in_shape_size, const int** in_shape_ndim,
                                const int*** in_shape_data, uint32_t* out_shape_size,
                                const int** out_shape_ndim, const int*** out_shape_data,
                                uint32_t* aux_shape_size, const int** aux_shape_ndim,
                                const int*** aux_shape_data, int* complete) {
  return as_partial(
      MXSymbolInferShapeEx(sym, num_args, keys, arg_ind_ptr, arg_shape_data, in_shape_size, in_shape_ndim,
                           in_shape_data, out_shape_size, out_shape_ndim, out_shape_data, aux_shape_size,
                           aux_shape_ndim, aux_shape_data, complete),
      complete);
}

int MXSymbolInferShapePartialEx64(SymbolHandle sym, uint32_t num_args, const char** keys,
                                  const int64_t* arg_ind_ptr, const int64_t* arg_shape_data,
                                  size_t* in_shape_size, const int** in_shape_ndim,
                                  const int64_t*** in_shape_data, size_t* out_shape_size,
                                  const int** out_shape_ndim, const int64_t*** out_shape_data,
                                  size_t* aux_shape_size, const int** aux_shape_ndim,
                                  const int64_t*** aux_shape_data, int* complete) {
  return as_partial(
      MXSymbolInferShapeEx64(sym, num_args, keys, arg_ind_ptr, arg_shape_data, in_shape_size, in_shape_ndim,
                             in_shape_data, out_shape_size, out_shape_ndim, out_shape_data, aux_shape_size,
                             aux_shape_ndim, aux_shape_data, complete),
      complete);
}

int MXSymbolInferType(SymbolHandle sym, uint32_t num_args, const char** keys, const int* arg_type_data,
                      uint32_t* in_type_size, const int** in_type_data, uint32_t* out_type_size,
                      const int** out_type_data, uint32_t* aux_type_size, const int** aux_type_data,
                      int* complete) {
  return guard([&] {
    const Symbol& symbol = unwrap<Symbol>(sym, "sym");
    TypeInference types(symbol);
    const std::span<const int> codes = read_list(arg_type_data, num_args, "arg_type_data");
    const auto addressed = addressed_types(types, num_args, keys);
    for (uint32_t index = 0; index < num_args; ++index) {
      for (TensorType* type : addressed[index])
        type->dtype = codes[index] == -1 ? DType::unknown : dtype_from_code(codes[index]);
    }
    types.infer_dtypes();
    auto& storage = per_thread([] { return std::array<std::vector<int>, 3>(); });
    const auto lists = reported_types(symbol, types);
    const auto give_list = [&](size_t list, uint32_t* size, const int** data) {
      storage[list].clear();
      for (const TensorType& type : lists[list]) storage[list].push_back(static_cast<int>(type.dtype));
      deref(size, "type_size") = storage[list].size();
      deref(data, "type_data") = storage[list].data();
    };
    give_list(0, in_type_size, in_type_data);
    give_list(1, out_type_size, out_type_data);
    give_list(2, aux_type_size, aux_type_data);
    deref(complete, "complete") = static_cast<int>(types.has_all_dtypes());
  });
}

int MXSymbolInferTypePartial(SymbolHandle sym, uint32_t num_args, const char** keys, const int* arg_type_data,
                             uint32_t* in_type_size, const int** in_type_data, uint32_t* out_type_size,
                             const int** out_type_data, uint32_t* aux_type_size, const int** aux_type_data,
                             int* complete) {
  return as_partial(MXSymbolInferType(sym, num_args, keys, arg_type_data, in_type_size, in_type_data,
                                      out_type_size, out_type_data, aux_type_size, aux_type_data, complete),
                    complete);
}
