#include "boundary.h"

using namespace mx;

namespace {

constexpr const char* needs_cuda = "it needs CUDA";
constexpr const char* needs_tvm = "it needs TVM";
constexpr const char* refused_by_mxnet =
    "MXNet refuses it too; bind the symbol with gradients, or use autograd";
constexpr const char* is_internal = "it reaches into MXNet's own compiler, and no binding uses it";

int refuse(const char* reason, const char* function = __builtin_FUNCTION()) {
  return guard([&] { fail(function, ": Not implemented in libmx: ", reason, "."); }, function);
}

}  // namespace

int MXGetGPUMemoryInformation(int /*dev*/, int* /*free_mem*/, int* /*total_mem*/) {
  return refuse(needs_cuda);
}

int MXGetGPUMemoryInformation64(int /*dev*/, uint64_t* /*free_mem*/, uint64_t* /*total_mem*/) {
  return refuse(needs_cuda);
}

int MXRtcCreate(char* /*name*/, uint32_t /*num_input*/, uint32_t /*num_output*/, char** /*input_names*/,
                char** /*output_names*/, NDArrayHandle* /*inputs*/, NDArrayHandle* /*outputs*/,
                char* /*kernel*/, RtcHandle* /*out*/) {
  return refuse(needs_cuda);
}

int MXRtcCudaKernelCall(CudaKernelHandle /*handle*/, int /*dev_id*/, void** /*args*/, uint32_t /*grid_dim_x*/,
                        uint32_t /*grid_dim_y*/, uint32_t /*grid_dim_z*/, uint32_t /*block_dim_x*/,
                        uint32_t /*block_dim_y*/, uint32_t /*block_dim_z*/, uint32_t /*shared_mem*/) {
  return refuse(needs_cuda);
}

int MXRtcCudaKernelCreate(CudaModuleHandle /*handle*/, const char* /*name*/, int /*num_args*/,
                          int* /*is_ndarray*/, int* /*is_const*/, int* /*arg_types*/,
                          CudaKernelHandle* /*out*/) {
  return refuse(needs_cuda);
}

int MXRtcCudaKernelFree(CudaKernelHandle handle) { return handle == nullptr ? 0 : refuse(needs_cuda); }

int MXRtcCudaModuleCreate(const char* /*source*/, int /*num_options*/, const char** /*options*/,
                          int /*num_exports*/, const char** /*exports*/, CudaModuleHandle* /*out*/) {
  return refuse(needs_cuda);
}

int MXRtcCudaModuleFree(CudaModuleHandle handle) { return handle == nullptr ? 0 : refuse(needs_cuda); }

int MXRtcFree(RtcHandle handle) { return handle == nullptr ? 0 : refuse(needs_cuda); }

int MXRtcPush(RtcHandle /*handle*/, uint32_t /*num_input*/, uint32_t /*num_output*/,
              NDArrayHandle* /*inputs*/, NDArrayHandle* /*outputs*/, uint32_t /*gridDimX*/,
              uint32_t /*gridDimY*/, uint32_t /*gridDimZ*/, uint32_t /*blockDimX*/, uint32_t /*blockDimY*/,
              uint32_t /*blockDimZ*/) {
  return refuse(needs_cuda);
}

int MXTVMBridge(void* /*pregister*/) { return refuse(needs_tvm); }

int MXSymbolGrad(SymbolHandle /*sym*/, uint32_t /*num_wrt*/, const char** /*wrt*/, SymbolHandle* /*out*/) {
  return refuse(refused_by_mxnet);
}

int NNGraphApplyPasses(GraphHandle /*src*/, nn_uint /*num_pass*/, const char** /*pass_names*/,
                       GraphHandle* /*dst*/) {
  return refuse(is_internal);
}

int NNGraphCreate(SymbolHandle /*symbol*/, GraphHandle* /*graph*/) { return refuse(is_internal); }

int NNGraphFree(GraphHandle handle) { return handle == nullptr ? 0 : refuse(is_internal); }

int NNGraphGetJSONAttr(GraphHandle /*handle*/, const char* /*key*/, const char** /*json_out*/,
                       int* /*success*/) {
  return refuse(is_internal);
}

int NNGraphGetSymbol(GraphHandle /*graph*/, SymbolHandle* /*symbol*/) { return refuse(is_internal); }

int NNGraphSetJSONAttr(GraphHandle /*handle*/, const char* /*key*/, const char* /*json_value*/) {
  return refuse(is_internal);
}

int NNGraphSetNodeEntryListAttr_(GraphHandle /*handle*/, const char* /*key*/, SymbolHandle /*list*/) {
  return refuse(is_internal);
}

int NNAddControlDeps(SymbolHandle /*handle*/, SymbolHandle /*src_dep*/) { return refuse(is_internal); }

int MXBuildSubgraphByOpNames(SymbolHandle /*sym_handle*/, const char* /*prop_name*/, uint32_t /*num_ops*/,
                             const char** /*op_names*/, SymbolHandle* /*ret_sym_handle*/) {
  return refuse(is_internal);
}

int MXRemoveSubgraphPropertyOpNames(const char* /*prop_name*/) { return refuse(is_internal); }

int MXRemoveSubgraphPropertyOpNamesV2(const char* /*prop_name*/) { return refuse(is_internal); }

int MXSetSubgraphPropertyOpNames(const char* /*prop_name*/, uint32_t /*num_ops*/, const char** /*op_names*/) {
  return refuse(is_internal);
}

int MXSetSubgraphPropertyOpNamesV2(const char* /*prop_name*/, uint32_t /*num_ops*/,
                                   const char** /*op_names*/) {
  return refuse(is_internal);
}
