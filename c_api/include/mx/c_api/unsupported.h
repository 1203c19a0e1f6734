/** \file
 * Functions that exist so that programs link. Each fails with the reason given here, except that freeing
 * NULL succeeds. */
#ifndef MX_C_API_UNSUPPORTED_H
#define MX_C_API_UNSUPPORTED_H

#include "mx/c_api/functions.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* RtcHandle;
typedef void* CudaModuleHandle;
typedef void* CudaKernelHandle;
typedef void* GraphHandle;

/** Not implemented: it needs CUDA. */
MX_API int MXGetGPUMemoryInformation(int dev, int* free_mem, int* total_mem);
MX_API int MXGetGPUMemoryInformation64(int dev, uint64_t* free_mem, uint64_t* total_mem);
MX_API int MXRtcCreate(char* name, uint32_t num_input, uint32_t num_output, char** input_names,
                       char** output_names, NDArrayHandle* inputs, NDArrayHandle* outputs, char* kernel,
                       RtcHandle* out);
MX_API int MXRtcCudaKernelCall(CudaKernelHandle handle, int dev_id, void** args, uint32_t grid_dim_x,
                               uint32_t grid_dim_y, uint32_t grid_dim_z, uint32_t block_dim_x,
                               uint32_t block_dim_y, uint32_t block_dim_z, uint32_t shared_mem);
MX_API int MXRtcCudaKernelCreate(CudaModuleHandle handle, const char* name, int num_args, int* is_ndarray,
                                 int* is_const, int* arg_types, CudaKernelHandle* out);
MX_API int MXRtcCudaKernelFree(CudaKernelHandle handle);
MX_API int MXRtcCudaModuleCreate(const char* source, int num_options, const char** options, int num_exports,
                                 const char** exports, CudaModuleHandle* out);
MX_API int MXRtcCudaModuleFree(CudaModuleHandle handle);
MX_API int MXRtcFree(RtcHandle handle);
MX_API int MXRtcPush(RtcHandle handle, uint32_t num_input, uint32_t num_output, NDArrayHandle* inputs,
                     NDArrayHandle* outputs, uint32_t gridDimX, uint32_t gridDimY, uint32_t gridDimZ,
                     uint32_t blockDimX, uint32_t blockDimY, uint32_t blockDimZ);

/** Not implemented: it needs TVM. */
MX_API int MXTVMBridge(void* pregister);

/** Not implemented: MXNet refuses it too; bind the symbol with gradients, or use autograd. */
MX_API int MXSymbolGrad(SymbolHandle sym, uint32_t num_wrt, const char** wrt, SymbolHandle* out);

/** Not implemented: it reaches into MXNet's own compiler, and no binding uses it. */
MX_API int NNGraphApplyPasses(GraphHandle src, nn_uint num_pass, const char** pass_names, GraphHandle* dst);
MX_API int NNGraphCreate(SymbolHandle symbol, GraphHandle* graph);
MX_API int NNGraphFree(GraphHandle handle);
MX_API int NNGraphGetJSONAttr(GraphHandle handle, const char* key, const char** json_out, int* success);
MX_API int NNGraphGetSymbol(GraphHandle graph, SymbolHandle* symbol);
MX_API int NNGraphSetJSONAttr(GraphHandle handle, const char* key, const char* json_value);
MX_API int NNGraphSetNodeEntryListAttr_(GraphHandle handle, const char* key, SymbolHandle list);
MX_API int NNAddControlDeps(SymbolHandle handle, SymbolHandle src_dep);
MX_API int MXBuildSubgraphByOpNames(SymbolHandle sym_handle, const char* prop_name, uint32_t num_ops,
                                    const char** op_names, SymbolHandle* ret_sym_handle);
MX_API int MXRemoveSubgraphPropertyOpNames(const char* prop_name);
MX_API int MXRemoveSubgraphPropertyOpNamesV2(const char* prop_name);
MX_API int MXSetSubgraphPropertyOpNames(const char* prop_name, uint32_t num_ops, const char** op_names);
MX_API int MXSetSubgraphPropertyOpNamesV2(const char* prop_name, uint32_t num_ops, const char** op_names);

#ifdef __cplusplus
}
#endif
#endif
